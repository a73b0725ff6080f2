"""The site: the addresses of its pages, its static files, and what a browser may run on them."""

import re
import secrets

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Scope

from assay.templates import asset, template

# Each answers with the same document, whose script draws the page: see web/static/routes.js.
_ADDRESSES = (
    "/",
    "/problems/{name}",
    "/problems/{name}/leaderboard",
    "/submissions",
    "/submissions/{id}",
    "/standings",
    "/organiser",
    "/organiser/new",
    "/organiser/problems/{name}",
)
_FOLDERS = {
    "/static": ("assay.service", "web/static"),
    "/vendor": ("assay", "vendor"),
    "/swagger": ("fastapi_offline", "static"),
}
_PAGE_PATHS = [compile_path(address)[0] for address in (*_ADDRESSES, "/docs")]
_FILE_PATH = re.compile(rf"(?:{'|'.join(_FOLDERS)})(?:/[\w.-]+)+")
_INDEX = template("assay.service", "web/index.html", {})


def is_part_of_site(path: str) -> bool:
    """Such a path needs no key: the pages hold no data, and fetch it from the API."""
    return any(pattern.fullmatch(path) for pattern in (*_PAGE_PATHS, _FILE_PATH))


def content_security_policy(style_nonce: str | None = None) -> str:
    styles = f"'self' 'nonce-{style_nonce}'" if style_nonce else "'self'"
    return (
        f"default-src 'none'; script-src 'self'; style-src {styles}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


def add_pages(app: FastAPI) -> None:
    for address in _ADDRESSES:
        app.add_route(address, _index, include_in_schema=False)
    app.add_route("/docs", _docs, include_in_schema=False)
    for path, folder in _FOLDERS.items():
        app.mount(path, _RevalidatedFiles(packages=[folder]))


class _RevalidatedFiles(StaticFiles):
    """A browser keeps these files, and asks before each use whether an upgrade has changed them."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


async def _index(request: Request) -> HTMLResponse:
    nonce = secrets.token_urlsafe()  # for the one style element that CodeMirror adds
    # Relative, so that the site also works where a proxy puts it under a path.
    root = "../" * (request.scope["path"].count("/") - 1) or "./"
    headers = {"Content-Security-Policy": content_security_policy(nonce)}
    return HTMLResponse(_INDEX.render(root=root, nonce=nonce), headers=headers)


async def _docs(_: Request) -> HTMLResponse:
    return HTMLResponse(asset("assay.service", "web/docs.html"))
