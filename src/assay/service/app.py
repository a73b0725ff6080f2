"""Puts the routes together, with those about the server itself and its pages."""

from importlib.metadata import PackageNotFoundError, version
from typing import Literal

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from assay.errors import AssayError
from assay.remote.protocol import Health, ServerInfo
from assay.service import problem_routes, submission_routes, tensara_routes
from assay.service.api_page import api_page
from assay.service.gate import error_response, response_to
from assay.service.office import ERRORS, Office, TheCaller, TheOffice
from assay.templates import asset
from assay.text import shortened

_SPARE_APPETITE = 8  # for the time that a client takes to send the next job

_router = APIRouter(tags=["Server"], responses=ERRORS)
_pages = APIRouter(include_in_schema=False)


def make_app(office: Office) -> FastAPI:
    app = FastAPI(
        title="Assay",
        summary="The judge for compute kernels: is it right, and how much faster is it?",
        version="1",
        docs_url=None,  # these two load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            AssayError: _refuse,
            HTTPException: _refuse_plainly,
            RequestValidationError: _refuse_invalid,
        },
    )
    app.state.office = office
    for router in (submission_routes.router, problem_routes.router, _router, tensara_routes.router, _pages):
        app.include_router(router)
    return app


@_router.get("/health")
async def health() -> Health:
    """Needs no key. The server answers only once it takes submissions, and exits if it cannot go on."""
    return Health()


@_router.get("/metrics", response_class=PlainTextResponse)
def metrics(office: TheOffice, _: TheCaller) -> Response:
    """For Prometheus."""
    return Response(generate_latest(office.dispatcher.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@_router.get("/v1/server")
def describe_server(office: TheOffice, caller: TheCaller) -> ServerInfo:
    """What it judges on, its limits, and who it takes you for."""
    return ServerInfo(
        version=_version(),
        target=office.scheduler.target,
        devices=office.scheduler.device_names,
        appetite=office.scheduler.max_in_flight + _SPARE_APPETITE,
        limits=office.limits,
        client=caller.name,
        role=caller.role,
    )


@_pages.get("/")
def _home() -> HTMLResponse:
    return HTMLResponse(asset(__package__, "web/index.html"))


@_pages.get("/docs")
def _docs(request: Request) -> HTMLResponse:
    return HTMLResponse(api_page(request.app.openapi()))


@_pages.get("/static/{name}")
def _static(name: Literal["page.css", "page.js", "api.js", "dom.js", "verdict.js"]) -> Response:
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(asset(__package__, f"web/{name}"), media_type=kind)


async def _refuse(_: Request, error: AssayError) -> Response:
    return response_to(error)


async def _refuse_plainly(_: Request, error: HTTPException) -> Response:
    return error_response(error.status_code, f"{error.detail}.", error.headers)


async def _refuse_invalid(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, which may be large, or not be JSON."""
    fault = error.errors()[0]
    if isinstance(fault.get("input"), bytes):
        return error_response(422, "The body must be JSON, sent with Content-Type: application/json.")
    if fault["type"] == "json_invalid":
        return error_response(422, f"The body is not JSON: {fault['ctx']['error']}, at {fault['loc'][1]}.")
    field = shortened(".".join(map(str, fault["loc"])), 200)
    return error_response(422, f"{field}: {shortened(fault['msg'].removeprefix('Value error, '), 400)}.")


def _version() -> str:
    try:
        return version("kernel-assay")
    except PackageNotFoundError:  # it runs from a source tree
        return "unknown"
