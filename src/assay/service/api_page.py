"""Shows the OpenAPI description as a page that needs no network."""

import json
from typing import Any

from assay.templates import template


def api_page(description: dict[str, Any]) -> str:
    page = template(__package__, "web/api.html", {"kinds": _kinds, "json": json.dumps})
    return page.render(api=description)


def _kinds(schema: dict[str, Any]) -> list[tuple[str, bool]]:
    """A type in words, each with whether it names a schema."""
    if "$ref" in schema:
        return [(schema["$ref"].rpartition("/")[2], True)]
    if "anyOf" in schema:
        return [word for each in schema["anyOf"] for word in (("or", False), *_kinds(each))][1:]
    if "enum" in schema or "const" in schema:
        return [(" or ".join(map(json.dumps, schema.get("enum") or [schema["const"]])), False)]
    if "items" in schema:
        return [("list of", False), *_kinds(schema["items"])]
    return [(schema.get("type", "any"), False)]
