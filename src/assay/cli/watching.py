"""`--watch`: does a command's work again whenever its files have been saved."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from assay.cli.output import tell
from assay.errors import UsageError
from assay.judging.scheduler import JobHandle

_POLL_S = 0.05
_IDLE_FACTOR = 20  # it must not take a core from the kernel that is being timed

Work = TypeVar("Work")


def watch(first: Work, read: Callable[[], Work], do: Callable[[Work, JobHandle], object]) -> None:
    """Until Ctrl-C. Reading the work anew, and not a list of paths, also notices a new helper file."""
    handle, running = JobHandle(), Future[None]()
    begun: Work | str | None = None
    seen: Work | str = first

    def perform(work: Work, handle: JobHandle) -> None:
        with suppress(CancelledError):
            do(work, handle)
            sys.stdout.flush()
            print("Waiting for a save. Ctrl-C ends this.", file=sys.stderr, flush=True)

    with ThreadPoolExecutor(1, "assay") as thread, suppress(KeyboardInterrupt):
        try:
            while True:
                start = time.thread_time()
                last, seen = seen, _work_or_error(read)
                if seen == last != begun:  # twice the same, so that a file is not caught half written
                    handle.cancelled.set()
                    begun, handle = seen, JobHandle()
                    if isinstance(seen, str):
                        tell(seen)
                    else:
                        running = thread.submit(perform, seen, handle)
                if running.done():
                    running.result()
                time.sleep(max(_POLL_S, _IDLE_FACTOR * (time.thread_time() - start) * (seen == last)))
        finally:
            handle.cancelled.set()


def redirected_output() -> list[Path]:
    """If these lie in a candidate's folder, writing to them is no save."""
    return [path for number in (1, 2) if (path := Path(f"/proc/self/fd/{number}").resolve()).is_file()]


def _work_or_error(read: Callable[[], Work]) -> Work | str:
    try:
        return read()
    except UsageError as error:
        return str(error)
