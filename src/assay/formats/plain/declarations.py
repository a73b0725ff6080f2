"""Reads `TOLERANCE` and `RANGES` from a problem that has run."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from assay.checks.drawing.ranges import Range
from assay.errors import ProblemError
from assay.formats.stated_tolerance import StatedTolerance
from assay.text import shortened


def tolerance(module: Any, file: str) -> StatedTolerance | None:
    if (given := getattr(module, "TOLERANCE", None)) is None:
        return None
    try:
        return StatedTolerance.model_validate(given)
    except ValidationError:
        form = 'a finite number that is not negative, or such numbers as in {"atol": 0.01, "rtol": 0.02}'
        raise ProblemError(f"{file}: TOLERANCE must be {form}, not {_shown(given)}.") from None


def ranges(module: Any, file: str) -> dict[int, Range]:
    """By the position of the argument."""
    given = getattr(module, "RANGES", {})
    if not isinstance(given, Mapping):
        raise ProblemError(f'{file}: RANGES must be a dict such as {{"x": (0, 1)}}, not {_shown(given)}.')
    names = list(inspect.signature(module.reference).parameters) if given else []
    found = {}
    for name, ends in given.items():
        field = f"{file}: RANGES[{_shown(name)}]"
        if name not in names:
            raise ProblemError(f"{field}: reference() has no such parameter. It has: {', '.join(names)}.")
        if not (isinstance(ends, list | tuple) and len(ends) == 2 and all(map(_is_end, ends))):
            raise ProblemError(f"{field} must be (low, high), each a number or None, not {_shown(ends)}.")
        if None not in ends and ends[0] > ends[1]:
            raise ProblemError(f"{field} is empty, since {ends[0]} is above {ends[1]}.")
        found[names.index(name)] = Range(ends[0], ends[1], field)
    return found


def _is_end(value: object) -> bool:
    return value is None or type(value) is int or (isinstance(value, float) and not math.isnan(value))


def _shown(value: object) -> str:
    return shortened(repr(value), 80)
