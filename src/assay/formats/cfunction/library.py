"""Assay's own C problems: each kind of library.toml, in each of its types and sizes."""

import difflib
import functools
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib import resources
from typing import Any

from assay.backports import tomllib
from assay.errors import UsageError
from assay.problem import Source

_LIKE_AN_ID = re.compile(r"[a-z][a-z0-9-]{0,60}-[\dx]{1,30}")
_HEADERS = {"math.h": r"\b(?:exp|sqrt|rint)f?\(", "stdint.h": r"\bu?int\d+_t\b"}


@dataclass(frozen=True)
class Variant:
    kind: str
    type: str
    size: str
    text: str

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.type}-{self.size}"

    @property
    def source(self) -> Source:
        return Source(name=f"{self.id}.c", text=self.text, language="c")


def library(only: str = "*") -> dict[str, str]:
    """The C source of each of Assay's AArch64 problems whose id matches, by its id."""
    return {variant.id: variant.text for variant in matching(only)}


def matching(pattern: str) -> list[Variant]:
    """Raises UsageError if none does."""
    if found := [each for name, each in variants().items() if fnmatchcase(name, str(pattern))]:
        return found
    raise UsageError(f"No problem of the library matches {pattern!r:.80}.{hint(str(pattern))}")


def find(name: str) -> Source | None:
    variant = variants().get(name) if _LIKE_AN_ID.fullmatch(name) else None
    return variant.source if variant else None


def hint(name: str) -> str:
    """A sentence with a space before it, or nothing."""
    close = difflib.get_close_matches(name[:100], variants(), 3) if re.fullmatch(r"[\w*-]+", name) else []
    return f" The library has {', '.join(close)}. `assay library` lists all." if close else ""


@functools.cache
def variants() -> dict[str, Variant]:
    content = tomllib.loads(resources.files(__package__).joinpath("library.toml").read_text("utf-8"))
    made = (each for name, kind in content["kinds"].items() for each in _variants(name, kind, content))
    return {variant.id: variant for variant in made}


def _variants(name: str, kind: dict[str, Any], content: dict[str, Any]) -> Iterator[Variant]:
    sizes = content["sizes"][kind["sizes"]]
    for type_name in kind["types"]:
        code = string.Template(kind["code"]).substitute(content["types"][type_name])
        includes = [f"#include <{header}>\n" for header, use in _HEADERS.items() if re.search(use, code)]
        for size in sizes["values"]:
            defines = map("#define {} {}\n".format, sizes["axes"], size.split("x"))
            yield Variant(name, type_name, size, "".join([*includes, *defines, code]))
