"""Recognises the format for one's own kernel: a Python file with `reference` and `inputs`."""

import re
from collections.abc import Sequence

from assay.errors import UnknownConstantError, UsageError
from assay.formats import sealed
from assay.formats.callables import manifest
from assay.formats.constants import check_literals
from assay.formats.reading import InputFile, ProblemOptions
from assay.formats.sources import top_level_functions
from assay.problem import Problem, Source

NAME = "plain"
PROBLEM_NAMES = ("reference", "inputs")


def recognises(source: Source) -> bool:
    """One of the two is enough, so that the other can be named as missing."""
    is_kernelbench = re.search(r"(?m)^class\s+Model\b", source.text)
    return not is_kernelbench and (_defines(source, "reference") or _defines(source, "inputs"))


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    for name in (name for name in PROBLEM_NAMES if not _defines(problem.source, name)):
        raise UsageError(f"{problem.source.name} does not define a function named {name}.")
    check_literals(options.constants)
    source = problem.with_all_files()
    _check_names(source, list(options.constants))
    stated = Problem(
        format=NAME,
        source=source,
        selection=options.selection,
        precision=options.precision,
        constants=dict(options.constants),
        details="backward" if options.backward else "",
    )
    candidate.require_python(problem, "kernel")
    code = sealed.read_sealed(candidate) if sealed.is_manifest(candidate) else candidate.with_all_files()
    sealed.check_fits(stated, code, options.baseline)
    return stated, code


def _defines(source: Source, name: str) -> bool:
    return bool(re.search(rf"(?m)^(?:def\s+{name}\b|{name}\s*=|from\s.*\b{name}\b\s*(?:,|$))", source.text))


def _check_names(source: Source, names: list[str]) -> None:
    for known in _parameters_of_inputs(source) if names else ():
        for name in (name for name in names if name not in known):
            raise UnknownConstantError(
                f"inputs() has no parameter named {name}. It has: {', '.join(known) or 'none'}.", name
            )


def _parameters_of_inputs(source: Source) -> list[Sequence[str]]:
    """For each function that it may be, unless that takes any keyword."""
    if manifest.FILE in source.companions:
        stated = manifest.Manifest.of(source).parameters
        return [] if stated is None else [stated]
    imported = [each for text in source.companions.values() for each in top_level_functions(text, "inputs")]
    functions = top_level_functions(source.text, "inputs") or (imported if len(imported) == 1 else [])
    return [[each.arg for each in (*given.args, *given.kwonlyargs)] for given in functions if not given.kwarg]
