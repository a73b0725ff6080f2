"""What became of each problem from one run to another."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, get_args

from assay.reporting.figure import Figure, geometric_mean
from assay.reporting.matching import match
from assay.reporting.samples import MISSING, Run, conditions_of
from assay.text import listed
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
_OPTIONS_OF_A_SCORE = ("set", "workload", "backward", "baseline", "precision", "allow", "cpu")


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

    @property
    def problem(self) -> str:
        return next(each.problem for each in (self.first, self.second) if each)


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
    """One for every problem of either run, in the order of `ChangeKind`, and then the largest first."""
    warnings: tuple[Note, ...] = ()
    file: str = ""
    """The changes as CSV."""

    def of_kind(self, kind: ChangeKind) -> list[Change]:
        return [each for each in self.changes if each.change == kind]


def compare(first: Run, second: Run, file: str) -> Comparison:
    ours, theirs, matches = _outcomes(first), _outcomes(second), match(first, second)
    changes = [
        _change(one, theirs.pop(matches[name]) if name in matches else None) for name, one in ours.items()
    ]
    changes += [_change(None, other) for other in theirs.values()]
    kinds = [each.change for each in changes]
    return Comparison(
        problems=sum(kind not in _NOT_COMPARED for kind in kinds),
        both_accepted=sum(kind in ("slower", "faster", "same") for kind in kinds),
        only_first=tuple(each.problem for each in changes if each.change == "lost"),
        only_second=tuple(each.problem for each in changes if each.change == "gained"),
        second_over_first=geometric_mean([ratio for each in changes if (ratio := each.second_over_first)]),
        changes=tuple(sorted(changes, key=_importance)),
        warnings=(
            *_other_conditions(first, second),
            *_other_options(first, second, matches),
            *_edited([name for name in theirs if name in ours and name not in matches]),
        ),
        file=file,
    )


def _outcomes(run: Run) -> dict[str, Outcome]:
    scored, outcomes = run.scored(), {}
    for problem, samples in run.problems.items():
        if sample := scored.get(problem, samples)[0]:
            outcomes[problem] = Outcome(
                problem=problem, candidate=sample.candidate, status=sample.status, speedup=sample.speedup
            )
        else:
            candidate = run.planned_candidate(problem, samples.index(None) if samples else 0)
            outcomes[problem] = Outcome(problem=problem, candidate=candidate, status=MISSING)
    return outcomes


def _change(first: Outcome | None, second: Outcome | None) -> Change:
    ratio = None
    if first and second and (before := first.speedup) and (after := second.speedup):
        ratio = Figure(
            value=after.value / before.value, low=after.low / before.high, high=after.high / before.low
        )
    return Change(change=_kind(first, second, ratio), first=first, second=second, second_over_first=ratio)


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


def _other_options(first: Run, second: Run, matches: dict[str, str]) -> Iterator[Note]:
    ours, theirs = _options(first), _options(second)
    both = [(one, other) for one, other in matches.items() if one in ours and other in theirs]
    for option in _OPTIONS_OF_A_SCORE:
        if names := [one for one, other in both if ours[one].get(option) != theirs[other].get(option)]:
            yield Note(id=f"other-{option}", message=f"The runs differ in --{option}, on {listed(names)}.")


def _options(run: Run) -> dict[str, Mapping[str, object]]:
    """Those of each problem's first verdict."""
    return {result.problem: result.options for result in reversed(run.results)}


def _edited(names: Sequence[str]) -> Iterator[Note]:
    if names:
        message = f"Not compared, since their content differs under one name: {listed(names)}."
        yield Note(id="edited-problems", message=message)
