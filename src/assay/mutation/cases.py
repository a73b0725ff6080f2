"""The cases that mutants meet, and the suites that they make up."""

from collections.abc import Collection, Iterator, Mapping
from typing import get_args

from assay.judging.protocol.mutants import ORIGINAL, SessionOpened
from assay.suite import AWKWARD, FixedProbe, FurtherProbe, StrictProbe, Suite, SuiteCase, changed, unequal

DEFAULT_INPUTS, STRICT, OTHER_SIZES = "stock", "strict", "other-sizes"
_SCALABLE_PROBES: tuple[StrictProbe, ...] = get_args(StrictProbe)
STRICT_PROBES: tuple[StrictProbe | FixedProbe, ...] = (*_SCALABLE_PROBES, *get_args(FixedProbe))
STRICT_PARTS = (DEFAULT_INPUTS, *STRICT_PROBES, "parameters", "memory")
RESERVED_NAMES = (ORIGINAL, STRICT, *STRICT_PARTS, OTHER_SIZES)

Cases = dict[str, SuiteCase]

_DEFAULT_INPUT_CALLS = 5
_MOST_SINGLE_SIZES = 4
_SCALES = (1e-5, 0.03, 0.3, 3, 25, 1e4)
_SHIFTS = (-30, -3, 1, 3, 300)


def value_cases(problem: SessionOpened) -> Cases:
    return {
        ORIGINAL: SuiteCase(calls=problem.upstream_calls),
        DEFAULT_INPUTS: SuiteCase(calls=_DEFAULT_INPUT_CALLS),
        **{probe: SuiteCase(probe=probe) for probe in STRICT_PROBES},
    }


def variation_cases(usual: SuiteCase) -> Cases:
    """`usual` has inputs of both signs if the problem takes them, as in a verdict."""
    return {
        "parameters": usual.model_copy(update={"parameters": True}),
        "memory": usual.model_copy(update={"guarded": True}),
    }


def own_cases(name: str, suite: Suite) -> Cases:
    return {f"{name} #{number}": case for number, case in enumerate(suite.cases, 1)}


def search_cases() -> Cases:
    """At the problem's sizes. A suite prefers the earlier ones, which ask less of right kernels."""
    further: tuple[FurtherProbe, ...] = get_args(FurtherProbe)
    cases = [
        *(SuiteCase(probe=probe) for probe in further),
        *(SuiteCase(probe="signed", scale=scale) for scale in _SCALES),
        *(SuiteCase(probe="signed", shift=shift) for shift in _SHIFTS),
        SuiteCase(probe="ties", shift=-0.25),
        SuiteCase(probe="wide", parameters=True),
        SuiteCase(guarded=True),
        SuiteCase(probe="negative", guarded=True),
        SuiteCase(probe="signed", calls=16),
        *(SuiteCase(probe=probe, rtol=0) for probe in (*_SCALABLE_PROBES[1:], *further)),
    ]
    return {str(case): case for case in cases}


def size_cases(problem: SessionOpened, usual: SuiteCase) -> Cases:
    return {str(case): case for group in _size_groups(problem, usual) for case in group}


def sizes_of_a_verdict(problem: SessionOpened, usual: SuiteCase, skipped: Collection[str]) -> list[str]:
    """Those among the cases that the strict rules would try."""
    groups = [[str(case) for case in group] for group in _size_groups(problem, usual)]
    if not problem.variable_sizes:
        return [name for group in groups[:1] for name in group[:3] if name not in skipped][:1]
    names = (name for group in groups for name in (group[1:] if group[0] in skipped else group[:1]))
    return [name for name in names if name not in skipped]


def only(cases: Mapping[str, SuiteCase], names: Collection[str]) -> Cases:
    return {name: case for name, case in cases.items() if name in names}


def _size_groups(problem: SessionOpened, usual: SuiteCase) -> Iterator[list[SuiteCase]]:
    """All sizes change at once, and then each by itself: some may be tied to each other."""
    sizes = {name: problem.sizes[name] for name in problem.variable_sizes or problem.sizes}
    for change in AWKWARD:
        together = {name: size for name, size in changed(sizes, change).items() if size != sizes[name]}
        singles = [{name: size} for name, size in together.items() if len(together) > 1]
        first = [unequal(together)] if change is AWKWARD[0] and not problem.variable_sizes else []
        if together:
            yield [
                usual.model_copy(update={"sizes": each, "guarded": not problem.variable_sizes})
                for each in (*first, together, *singles[:_MOST_SINGLE_SIZES])
            ]
