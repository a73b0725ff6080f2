"""The `assay` command: a thin layer over the typed functions."""

import sys

_EXIT_INTERRUPTED = 130


def main() -> None:
    """All imports are inside, so that Ctrl-C is handled from the first of them on."""
    try:
        from assay.cli import interrupts, streams

        if sys.stdout is sys.__stdout__:  # otherwise the process belongs to a program that calls this
            interrupts.guard()
            streams.guard()
        from assay.cli.app import run_command

        run_command()
    except KeyboardInterrupt:
        sys.exit(_EXIT_INTERRUPTED)
