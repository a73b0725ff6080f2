"""Recognises KernelBench files, without running them."""

import re
from collections.abc import Mapping

from assay.errors import UnknownConstantError, UsageError
from assay.formats import sealed
from assay.formats.constants import assignments, check_literals
from assay.formats.reading import InputFile, ProblemOptions, select, with_backward
from assay.formats.sources import parse_python
from assay.problem import Problem, Source, Workload

NAME = "kernelbench"
SEED = 42
PROBLEM_NAMES = ("Model", "get_inputs", "get_init_inputs")


def recognises(source: Source) -> bool:
    """True for a candidate too, so that swapped arguments get a message of their own."""
    return any(_defines(source, name) for name in ("Model", "ModelNew", "get_inputs"))


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    _check_roles(problem.source, candidate.source)
    check_literals(options.constants)
    check_names(problem.source, options.constants)
    stated = Problem(
        format=NAME,
        source=problem.with_helpers(),
        workloads=with_backward(select([Workload(id="forward")], options.selection), options.backward),
        precision=options.precision,
        constants=dict(options.constants),
    )
    candidate.require_python(problem, "ModelNew")
    code = sealed.read_sealed(candidate) if sealed.is_manifest(candidate) else candidate.with_helpers()
    sealed.check_fits(stated, code, options.baseline)
    return stated, code


def _defines(source: Source, name: str) -> bool:
    return bool(re.search(rf"(?m)^[ \t]*(?:(?:class|def)[ \t]+{name}\b|{name}[ \t]*=)", source.text))


def _check_roles(problem: Source, candidate: Source) -> None:
    if not _defines(problem, "ModelNew"):
        return
    if _defines(candidate, "get_inputs") and not _defines(candidate, "ModelNew"):
        raise UsageError(
            f"The arguments are swapped: {problem.name} is a candidate and {candidate.name} a problem. "
            "Give the problem first."
        )
    if not _defines(problem, "get_inputs"):
        raise UsageError(f"{problem.name} is a candidate, not a problem: it has ModelNew and no get_inputs.")


def check_names(problem: Source, constants: Mapping[str, str]) -> None:
    if not constants or (module := parse_python(problem.text)) is None:
        return
    known = assignments(module)
    if unknown := [name for name in constants if name not in known]:
        choices = ", ".join(known) or "none"
        raise UnknownConstantError(
            f"{problem.name} has no constant named {unknown[0]}. Its constants: {choices}.", unknown[0]
        )
