"""Fills the templates of pages, in which users' text stays text."""

from collections.abc import Callable, Mapping
from importlib import resources

import jinja2

from assay.text import counted, printable

Filters = Mapping[str, Callable[..., object]]


def asset(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


def template(package: str, name: str, filters: Filters) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"counted": counted, **filters}
    return environment.from_string(asset(package, name))
