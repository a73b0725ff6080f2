"""`assay mcp`"""

import importlib.metadata

from assay.cli.options import VerdictOptions, Workers, with_verdict_options
from assay.errors import UsageError

_SDK_MAJOR = 2


@with_verdict_options()
def mcp(*, workers: Workers = None, choices: VerdictOptions) -> None:
    """Serve a coding agent over stdio, by the Model Context Protocol.

    The options of a verdict are the defaults of every call.
    """
    _check_sdk()
    from assay.cli.mcp.server import serve
    from assay.cli.mcp.session import Session

    serve(Session(workers, choices))


def _check_sdk() -> None:
    remedy = "Install it with `pip install 'kernel-assay[mcp]'`."
    try:
        found = importlib.metadata.version("mcp")
    except importlib.metadata.PackageNotFoundError:
        raise UsageError(f"The package mcp is not installed. {remedy}") from None
    if int(found.partition(".")[0]) < _SDK_MAJOR:
        raise UsageError(f"Version {_SDK_MAJOR} of the package mcp is needed, not {found}. {remedy}")
