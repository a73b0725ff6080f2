"""Chooses the fewest cases that kill the survivors of the original tests, and no right kernel."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from assay.judging.protocol.mutants import ORIGINAL, MutantRequest
from assay.mutation.builder import BuiltMutant
from assay.mutation.cases import STRICT_PARTS, only
from assay.mutation.generation.mutant import Mutant
from assay.mutation.journal import Control, Strengthening, Trial
from assay.mutation.runner import MutantRunner
from assay.mutation.targets import digest
from assay.mutation.trials import CaseRun, DoesNotLoad

UNMUTATED = "the unmutated kernel"
_HELD_OUT_ONE_IN = 4
_FRESH_DRAWS = (2, 3, 4)
_MOST_COMBINATIONS = 200_000


def is_held_out(mutant: Mutant) -> bool:
    """By line, since the mutants of one line resemble each other."""
    return int(digest(mutant.file, mutant.line), 16) % _HELD_OUT_ONE_IN == 0


def smallest_cover(kills: Iterable[Collection[str]], cases: Sequence[str]) -> tuple[str, ...]:
    """The fewest of `cases` that meet each set which any can meet. Earlier cases win a tie."""
    sets = [each for each in {frozenset(each) & set(cases) for each in kills} if each]
    masks = {case: sum(1 << number for number, each in enumerate(sets) if case in each) for case in cases}
    useful: list[str] = []
    for case in sorted(cases, key=lambda case: -masks[case].bit_count()):
        if masks[case] and all(masks[case] & ~masks[other] for other in useful):
            useful.append(case)
    useful.sort(key=cases.index)

    def covered(chosen: Iterable[str]) -> int:
        union = 0
        for case in chosen:
            union |= masks[case]
        return union.bit_count()

    greedy: list[str] = []
    while covered(greedy) < len(sets):
        greedy.append(max(useful, key=lambda case: covered([*greedy, case])))
    for size in range(1, len(greedy) + 1):
        if math.comb(len(useful), size) > _MOST_COMBINATIONS:
            break
        for chosen in itertools.combinations(useful, size):
            if covered(chosen) == len(sets):
                return chosen
    return tuple(sorted(greedy, key=cases.index))


def strengthen(
    runner: MutantRunner, control: Control, trials: Mapping[Mutant, Trial], right: Mapping[str, BuiltMutant]
) -> Strengthening:
    """`right` has the unmutated kernel too."""
    notes = {name: reason for name in right if (reason := _why_not_right(runner, control, name, right[name]))}
    trusted = {name: built for name, built in right.items() if name not in notes}
    barred: dict[str, str] = {}
    cleared: set[str] = set()
    while True:
        allowed = [name for name in control.cases if name not in barred and name != ORIGINAL]
        whole = smallest_cover((trial.repeatable for trial in trials.values()), allowed)
        seen = (trial.repeatable for mutant, trial in trials.items() if not is_held_out(mutant))
        partial = smallest_cover(seen, allowed)
        if not (unchecked := {*whole, *partial} - cleared):
            break
        for name, built in trusted.items():
            barred |= dict.fromkeys(_refusing(runner, control, unchecked - barred.keys(), built), name)
        cleared |= unchecked - barred.keys()
    return Strengthening(
        cases=whole,
        cases_without_held_out=partial,
        accepted=tuple(name for name in trusted if name != UNMUTATED),
        barred=barred,
        notes=tuple(f"{name} does not count as a right kernel. {note}" for name, note in notes.items()),
    )


def _why_not_right(runner: MutantRunner, control: Control, name: str, built: BuiltMutant) -> str:
    if name == UNMUTATED:
        return ""
    if built.error_log:
        return f"It does not build: {built.first_error}"
    cases_run = CaseRun(runner, built, MutantRequest(explain=True), needs_own_worker=True)
    try:
        cases_run.run(only(control.cases, STRICT_PARTS), 1)
    except DoesNotLoad as error:
        return str(error)
    return next(
        (f"`{case}` refuses it: {failure.reason}" for case, failure in cases_run.failures.items()), ""
    )


def _refusing(runner: MutantRunner, control: Control, names: Collection[str], built: BuiltMutant) -> set[str]:
    refusing: set[str] = set()
    for salt in _FRESH_DRAWS:
        cases_run = CaseRun(runner, built, MutantRequest(salt=salt), needs_own_worker=not runner.is_on_gpu)
        cases = only(control.cases, set(names) - refusing)
        cases_run.run(cases, len(cases))
        refusing |= cases_run.failures.keys()
    return refusing
