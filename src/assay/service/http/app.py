"""Puts the routes together, with those about the server itself."""

from collections.abc import Collection
from importlib.metadata import PackageNotFoundError, version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from assay.errors import AssayError
from assay.remote.protocol import HealthStatus, ServerInfo
from assay.service.database import now
from assay.service.http import contest_routes, problem_routes, submission_routes, tensara_routes
from assay.service.http.middleware import AccessMiddleware, error_response, response_to
from assay.service.http.openapi import INTRODUCTION, errors
from assay.service.http.pages import add_pages
from assay.service.http.precedence import PrecedenceMiddleware
from assay.service.http.state import AppState, CallerDep, StateDep
from assay.service.keys import LOCAL
from assay.text import shortened
from assay.verdict import CHECKS_VERSION

_SPARE_IN_FLIGHT = 8  # for the time that a client takes to send the next job

_router = APIRouter(tags=["Server"], responses=errors())


def make_app(state: AppState, hosts: Collection[str] | None) -> ASGIApp:
    """`hosts` are the names under which it may be addressed. None allows any."""
    app = FastAPI(
        title="Assay",
        summary="The judge for compute kernels: is it right, and how much faster is it?",
        description=INTRODUCTION,
        version="1",
        docs_url=None,  # these two load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            AssayError: _on_assay_error,
            HTTPException: _on_http_exception,
            RequestValidationError: _on_invalid_request,
        },
    )
    app.state.service = state
    tensara = tensara_routes.make_router()
    for router in (submission_routes.router, problem_routes.router, contest_routes.router, _router, tensara):
        app.include_router(router)
    add_pages(app)
    return AccessMiddleware(
        PrecedenceMiddleware(app), state.keys, state.limits, state.dispatcher.metrics, hosts
    )


@_router.get("/health")
async def health() -> HealthStatus:
    """Needs no key. The server answers only once it takes submissions, and exits if it cannot go on."""
    return HealthStatus()


@_router.get("/metrics", response_class=PlainTextResponse)
def metrics(state: StateDep, _: CallerDep) -> Response:
    """For Prometheus."""
    return Response(generate_latest(state.dispatcher.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@_router.get("/v1/server")
def describe_server(state: StateDep, caller: CallerDep) -> ServerInfo:
    """What it judges on, its limits, and the name and role of your key."""
    return ServerInfo(
        version=_version(),
        target=state.scheduler.target,
        devices=state.scheduler.device_names,
        appetite=state.scheduler.max_in_flight + _SPARE_IN_FLIGHT,
        limits=state.limits,
        client=caller.name,
        role=caller.role,
        has_keys=caller is not LOCAL,
        checks_version=CHECKS_VERSION,
        now=now(),
    )


async def _on_assay_error(_: Request, error: AssayError) -> Response:
    return response_to(error)


async def _on_http_exception(_: Request, error: HTTPException) -> Response:
    return error_response(error.status_code, f"{error.detail}.", error.headers)


async def _on_invalid_request(_: Request, error: RequestValidationError) -> Response:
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
