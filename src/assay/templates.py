"""Fills the templates of pages, in which users' text stays text."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import PurePath

import jinja2
from markupsafe import Markup

from assay.text import counted, printable

Filters = Mapping[str, Callable[..., object]]


def asset(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


def template(package: str, name: str, filters: Filters) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda shared: asset("assay", shared)),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"counted": counted, "data_block": _data_block, **filters}
    return environment.from_string(asset(package, name))


def offline_page(package: str, name: str, filters: Filters, **values: object) -> bytes:
    """A single file, from a template that extends pages/base.html and from the script of the same name."""
    own_script = asset(package, str(PurePath(name).with_suffix(".js")))
    scripts = asset("assay", "vendor/plot.min.js"), asset("assay", "pages/page.js") + own_script
    style = asset("assay", "pages/page.css")
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; style-src {_hash_source(style)}; "
        f"script-src {' '.join(map(_hash_source, scripts))}"
    )
    shared = {
        "policy": Markup(policy),
        "style": Markup(style),
        "scripts": map(Markup, scripts),
        "licences": asset("assay", "vendor/plot.LICENSE.txt"),
    }
    return template(package, name, filters).render(**shared, **values).encode()


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _data_block(value: object, name: str) -> Markup:
    """JSON for the page's script, which finds it with `pageData(name)`."""
    text = json.dumps(_printable(value), ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
    return Markup('<script type="application/json" id="data-{}">{}</script>').format(name, Markup(text))


def _printable(value: object) -> object:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {printable(key): _printable(item) for key, item in value.items()}
    return list(map(_printable, value)) if isinstance(value, list | tuple) else value
