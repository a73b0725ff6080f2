"""Standard streams that tell a full disk or a closed pipe from a failure of the command's own work."""

import io
import os
import sys
from typing import Any, TextIO

from assay.errors import MachineError


class ReaderGone(Exception):
    """The other end of stdout's pipe is closed, as by `head`."""


class _Stream(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            # What is still buffered would fail again when Python exits.
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())
            self.on_failure(error)
            return len(content)

    def on_failure(self, error: OSError) -> None:
        """A message that stderr loses is no reason to stop a run."""


class _Stdout(_Stream):
    def on_failure(self, error: OSError) -> None:
        raise stdout_failure(error) from None


def stdout_failure(error: OSError) -> Exception:
    if isinstance(error, BrokenPipeError):
        return ReaderGone()
    return MachineError(f"Cannot write to stdout: {error.strerror}.")


def guard() -> None:
    sys.stdout, sys.stderr = _reopened(sys.stdout, _Stdout), _reopened(sys.stderr, _Stream)


def _reopened(stream: Any, kind: type[io.FileIO]) -> TextIO:
    if stream is None:  # closed by the shell
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8", "replace")
    return io.TextIOWrapper(
        io.BufferedWriter(kind(stream.fileno(), "w", closefd=False)),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering or stream.write_through,
    )
