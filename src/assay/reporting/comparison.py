"""What became of each problem from one run to another."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from pydantic import JsonValue

from assay.batch.results import Result
from assay.reporting.figure import Figure, geometric_mean
from assay.reporting.groups import own_keys, split
from assay.reporting.matching import match
from assay.reporting.samples import MISSING, Run, conditions_of
from assay.text import counted, listed
from assay.verdict import Note, Part, Speedup, Status

ChangeKind = Literal[
    "slower",
    "lost",
    "faster",
    "gained",
    "first_run_only",
    "second_run_only",
    "same",
    "unsolved",
    "unjudgeable",
]
KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
_NOT_COMPARED = ("first_run_only", "second_run_only", "unjudgeable")
_OPTIONS_OF_A_SCORE = (
    *("set", "workload", "backward", "baseline", "precision", "allow", "cpu"),
    *("rtol", "atol", "require_own_kernels", "sanitize", "suite"),
)
_AS_KEYS_OF_A_JOB = {*_OPTIONS_OF_A_SCORE, "constants", "workloads"} - {"workload"}


class Outcome(Part):
    """Of a problem's first sample in one run."""

    problem: str
    candidate: str | None
    status: Status | Literal["missing"]
    speedup: Speedup | None = None


class Change(Part):
    change: ChangeKind
    first: Outcome | None
    second: Outcome | None
    second_over_first: Figure | None = None
    group: dict[str, JsonValue] = {}
    """What tells it from the problem's other changes, such as the size in a sweep."""

    @property
    def problem(self) -> str:
        return next(each.problem for each in (self.first, self.second) if each)

    @property
    def group_text(self) -> str:
        return json.dumps(self.group, ensure_ascii=False) if self.group else ""

    @property
    def title(self) -> str:
        return f"{self.problem} {self.group_text}".removesuffix(" ")


class Comparison(Part):
    """Compares the first samples of the problems that are scored in both runs."""

    problems: int
    both_accepted: int
    only_first: tuple[str, ...]
    only_second: tuple[str, ...]
    """These two are solved in only that run."""
    second_over_first: Figure | None
    """The geometric mean of the ratios of their speed-ups."""
    changes: tuple[Change, ...] = ()
    """For every problem of either run, in the order of `ChangeKind`, and then the largest first."""
    warnings: tuple[Note, ...] = ()
    file: str = ""
    """The changes as CSV."""

    def of_kind(self, kind: ChangeKind) -> list[Change]:
        return [each for each in self.changes if each.change == kind]


class _Side(NamedTuple):
    """One problem in one group of a run."""

    group: dict[str, JsonValue]
    outcome: Outcome
    result: Result | None
    samples: int


def compare(first: Run, second: Run, by: Sequence[str], file: str) -> Comparison:
    """Jobs that differ in an option of their own, or in a key of `by`, are compared apart."""
    keys = [*sorted(_AS_KEYS_OF_A_JOB.intersection(own_keys([first, second]))), *by]
    ours, theirs, (matches, edited) = _sides(first, keys), _sides(second, keys), match(first, second)
    problems = [(own, theirs.pop(matches[name]) if name in matches else {}) for name, own in ours.items()]
    problems += [({}, other) for other in theirs.values()]
    pairs = [pair for own, other in problems for pair in _pairs(own, other)]
    changes = [_change(*pair) for pair in pairs]
    compared = [(one, other) for one, other, _ in pairs if one and other]
    kinds = [each.change for each in changes]
    return Comparison(
        problems=sum(kind not in _NOT_COMPARED for kind in kinds),
        both_accepted=sum(kind in ("slower", "faster", "same") for kind in kinds),
        only_first=tuple(each.title for each in changes if each.change == "lost"),
        only_second=tuple(each.title for each in changes if each.change == "gained"),
        second_over_first=geometric_mean([ratio for each in changes if (ratio := each.second_over_first)]),
        changes=tuple(sorted(changes, key=_importance)),
        warnings=(
            *_other_conditions(first, second),
            *_other_options(compared),
            *_edited(edited),
            *_later_samples(compared),
        ),
        file=file,
    )


def _sides(run: Run, keys: Sequence[str]) -> dict[str, dict[str, _Side]]:
    """By problem, and then by the group's values."""
    sides: dict[str, dict[str, _Side]] = {problem: {} for problem in run.problems}
    for values, group in split(run, keys) if keys else [({}, run)]:
        given: dict[str, JsonValue] = {key: value for key, value in values.items() if value is not None}
        scored, label = group.scored(), json.dumps(given, sort_keys=True)
        for problem, samples in group.problems.items():
            if result := scored.get(problem, samples)[0]:
                outcome = Outcome(
                    problem=problem, candidate=result.candidate, status=result.status, speedup=result.speedup
                )
            else:
                candidate = group.planned_candidate(problem, samples.index(None) if samples else 0)
                outcome = Outcome(problem=problem, candidate=candidate, status=MISSING)
            sides[problem][label] = _Side(given, outcome, result, len(scored.get(problem, ())))
    return sides


def _pairs(
    ours: dict[str, _Side], theirs: dict[str, _Side]
) -> list[tuple[_Side | None, _Side | None, dict[str, JsonValue]]]:
    """One group in each run is a pair whatever its values, as when each run has a model of its own."""
    if max(len(ours), len(theirs)) == 1:
        return [(next(iter(ours.values()), None), next(iter(theirs.values()), None), {})]
    return [(ours.get(label), theirs.get(label), side.group) for label, side in (ours | theirs).items()]


def _change(one: _Side | None, other: _Side | None, group: dict[str, JsonValue]) -> Change:
    first, second = (each.outcome if each else None for each in (one, other))
    ratio = None
    if first and second and (before := first.speedup) and (after := second.speedup):
        ratio = Figure(
            value=after.value / before.value, low=after.low / before.high, high=after.high / before.low
        )
    kind = _kind(first, second, ratio)
    return Change(change=kind, first=first, second=second, second_over_first=ratio, group=group)


def _kind(first: Outcome | None, second: Outcome | None, ratio: Figure | None) -> ChangeKind:
    if not (first and second):
        return "first_run_only" if first else "second_run_only"
    if Status.UNJUDGEABLE in (first.status, second.status):
        return "unjudgeable"
    if second.status is not Status.ACCEPTED:
        return "lost" if first.status is Status.ACCEPTED else "unsolved"
    if first.status is not Status.ACCEPTED:
        return "gained"
    if ratio is None or ratio.low <= 1 <= ratio.high:  # the two intervals overlap
        return "same"
    return "faster" if ratio.low > 1 else "slower"


def _importance(change: Change) -> tuple[int, float]:
    ratio = change.second_over_first.value if change.second_over_first else 1
    return KINDS.index(change.change), min(ratio, 1 / ratio)


def _other_conditions(first: Run, second: Run) -> Iterator[Note]:
    theirs = conditions_of(second.results)
    for name, values in conditions_of(first.results).items():
        if values and theirs[name] and values != theirs[name]:
            both = " against ".join(", ".join(each) for each in (values, theirs[name]))
            yield Note(id=f"other-{name}", message=f"The runs differ in their {name}: {both}.")


def _other_options(compared: Sequence[tuple[_Side, _Side]]) -> Iterator[Note]:
    both = [(one.result, other.result) for one, other in compared if one.result and other.result]
    for option in _OPTIONS_OF_A_SCORE:
        if names := [one.problem for one, other in both if _differ_in(option, one, other)]:
            message = (
                f"The runs differ in --{option.replace('_', '-')}, on {listed([*dict.fromkeys(names)])}."
            )
            yield Note(id=f"other-{option.replace('_', '-')}", message=message)


def _differ_in(option: str, *results: Result) -> bool:
    """A baseline or a suite counts by its content. An option that a verdict lacks was not given."""
    one, other = (each.hashes.get(option) or each.options.get(option) for each in results)
    return one != other and bool(one or other)


def _edited(names: Sequence[str]) -> Iterator[Note]:
    if names:
        message = f"Not compared, since their content differs under one name: {listed(names)}."
        yield Note(id="edited-problems", message=message)


def _later_samples(compared: Sequence[tuple[_Side, _Side]]) -> Iterator[Note]:
    if problems := {one.outcome.problem for one, other in compared if max(one.samples, other.samples) > 1}:
        message = (
            f"Only the first of several samples is compared, on {counted(len(problems), 'problem')}. "
            "To compare each, name a key that tells them apart, as in --by candidate."
        )
        yield Note(id="later-samples", message=message)
