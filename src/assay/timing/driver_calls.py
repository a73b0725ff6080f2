"""Checks the results of calls to the CUDA driver."""

from typing import Any

from assay.errors import MachineError


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a driver call, if it has one."""
    error, *values = result
    if int(error):
        raise MachineError(f"The CUDA driver reports {error.name}.")
    return values[0] if values else None
