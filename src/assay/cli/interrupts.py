"""Delivers Ctrl-C only where Python can raise it without printing a traceback."""

import atexit
import signal
import sys
import traceback
from types import FrameType
from typing import NoReturn

_RETRY_S = 0.02


def guard() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, _on_interrupt)
        sys.unraisablehook = _on_unraisable
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)


def _on_interrupt(_number: int, frame: FrameType | None) -> None:
    """An import is left to finish: extension modules print an interruption, or turn it into another error."""
    stack = (each for each, _ in traceback.walk_stack(frame))
    imports = [each for each in stack if "importlib._bootstrap" in each.f_code.co_filename]
    if not (importer := imports and imports[-1].f_back):
        raise KeyboardInterrupt
    # At the importer's next instruction, so that the command does nothing more.
    importer.f_trace, importer.f_trace_opcodes = _interrupt, True
    sys.settrace(lambda *_: None)


def _interrupt(*_: object) -> NoReturn:
    """Python stops tracing once a trace function raises."""
    raise KeyboardInterrupt


def _on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python cannot raise out of a finalizer or an exit handler."""
    if unraisable.exc_type is KeyboardInterrupt:
        _interrupt_soon()
    else:
        sys.__unraisablehook__(unraisable)


def _interrupt_soon() -> None:
    """As a new signal, since a server may have set a handler of its own by then."""
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.setitimer(signal.ITIMER_REAL, _RETRY_S)
