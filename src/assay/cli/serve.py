"""`assay serve`"""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import Data, Ray, Workers, option, with_choices

if TYPE_CHECKING:
    from assay.judging.options import Choices


@with_choices
def serve(
    *,
    host: Annotated[str, typer.Option(help="Beyond loopback it needs API keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8000,
    data: Data = None,
    problems: Annotated[
        list[Path] | None,
        typer.Option(help="List these, and not the examples. Repeatable.", metavar="DIR", readable=False),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="The name of a proxy in front. Repeatable.", metavar="NAME")
    ] = None,
    workers: Workers = None,
    ray: Ray = None,
    max_queue: Annotated[int, option("Limits", "Unfinished submissions.", metavar="N")] = 10_000,
    max_queue_per_client: Annotated[int, option("Limits", "Those of one client.", metavar="N")] = 2_000,
    max_rate: Annotated[float, option("Limits", "A client's requests a second.", metavar="N")] = 100,
    choices: "Choices",
) -> None:
    """Judge over HTTP, with a durable queue and a web page.

    The options of a verdict hold for the problems that it lists from the start.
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
