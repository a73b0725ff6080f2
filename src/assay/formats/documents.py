"""Reads other tools' JSON and YAML into typed records, and names the file and the field that is wrong."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from assay.errors import LaterSchemaError, UsageError
from assay.text import encodable, shortened

FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---\n?", re.DOTALL)
"""The YAML at the start of a Markdown file."""
MAX_DEPTH = 32
_MOST_VALUES = 1_000_000


class Document(BaseModel):
    """Unknown keys are ignored, as by the tools that these files were written for."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")


Kind = TypeVar("Kind", bound=BaseModel)


def parse_json(text: str, where: str) -> Any:
    try:
        return _bounded(json.loads(text.lstrip("\ufeff")), where)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise UsageError(f"{where} is empty.") from None
        line = f"line {error.lineno}, " if "\n" in text else ""
        cause = f"{error.msg.removesuffix(' at')} at {line}column {error.colno}"
        raise UsageError(f"{where} is not JSON: {cause}.") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{where} is nested more than {MAX_DEPTH} deep, or has too long a number.") from None


def parse_versioned_json(text: str, where: str, schema: int = 1) -> Any:
    """For Assay's own files."""
    fields = parse_json(text, where)
    if isinstance(fields, dict) and isinstance(version := fields.get("schema"), int) and version > schema:
        raise LaterSchemaError.of(where, version, schema)
    return fields


@contextmanager
def remedy(advice: str) -> Iterator[None]:
    """Adds to an error about one of Assay's own files how to get a sound one."""
    try:
        yield
    except LaterSchemaError:
        raise
    except UsageError as error:
        raise UsageError(f"{error} {advice}") from None


def parse_json_lines(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """Each value, after its place."""
    for number, line in enumerate(text.split("\n"), 1):
        if content := line.lstrip("\ufeff").strip():
            yield f"{name}:{number}", parse_json(content, f"{name}:{number}")


def parse_yaml(text: str, where: str) -> Any:
    import yaml

    try:
        return _bounded(yaml.safe_load(text), where)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise UsageError(f"{where} is not YAML: {shortened(cause, 300)}") from None
    except RecursionError:
        raise UsageError(f"{where} is nested more than {MAX_DEPTH} deep.") from None


def validate(kind: type[Kind], value: object, where: str) -> Kind:
    if not isinstance(value, dict):
        raise UsageError(f"{where} must hold an object with named fields.")
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        field = ".".join(map(str, fault["loc"]))
        raise UsageError(shortened(": ".join(filter(None, (where, field, message))), 600) + ".") from None


def _bounded(document: Any, where: str) -> Any:
    """YAML's aliases let a small file stand for a huge or an endless one."""
    pending, count = [(document, 0)], 0
    while pending:
        value, depth = pending.pop()
        count += 1
        if depth > MAX_DEPTH or count > _MOST_VALUES:
            raise UsageError(f"{where} is nested more than {MAX_DEPTH} deep, or has over a million values.")
        if isinstance(value, dict):
            pending += [(part, depth + 1) for pair in value.items() for part in pair]
        elif isinstance(value, list | tuple):
            pending += [(item, depth + 1) for item in value]
        elif isinstance(value, str) and not value.isascii() and encodable(value) != value:
            raise UsageError(f"{where} holds an escape that stands for no character.")
    return document
