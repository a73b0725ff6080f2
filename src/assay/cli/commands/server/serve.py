"""`assay serve`"""

import logging
import sys
from pathlib import Path
from typing import Annotated

from assay.cli.options import Data, Ray, VerdictOptions, Workers, folder, option, with_verdict_options


@with_verdict_options()
def serve(
    *,
    host: Annotated[str, option(None, "Any address but loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, option(None, "0 takes a free port.")] = 8000,
    data: Data = None,
    problems: Annotated[
        list[Path] | None, folder("Problems to list in place of the examples. Repeatable.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, option(None, "The host name of a reverse proxy. Repeatable.", metavar="NAME")
    ] = None,
    workers: Workers = None,
    ray: Ray = None,
    max_queue: Annotated[int, option("Limits", "Most unfinished submissions.", metavar="N")] = 10_000,
    max_queue_per_client: Annotated[
        int, option("Limits", "Most of them for one client.", metavar="N")
    ] = 2_000,
    max_rate: Annotated[float, option("Limits", "Most requests a second for one client.", metavar="N")] = 100,
    choices: VerdictOptions,
) -> None:
    """Judge over HTTP, with a durable queue and a web page.

    The options of a verdict apply to the problems that it lists at start-up.
    """
    from assay.service import api

    logging.basicConfig(format="assay: %(message)s")
    api.serve(
        host=host,
        port=port,
        data=data,
        problems=problems or (),
        allow_hosts=allow_host or (),
        workers=workers,
        ray=ray,
        max_queue=max_queue,
        max_queue_per_client=max_queue_per_client,
        max_rate=max_rate,
        ready=lambda address: print(f"Serving on {address}", file=sys.stderr, flush=True),
        **choices,
    )
