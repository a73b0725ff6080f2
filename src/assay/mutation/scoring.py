"""From what was found to the summary."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

from assay.batch.plan import BadJob
from assay.formats.fingerprint import fingerprint
from assay.mutation.cases import RESERVED_NAMES
from assay.mutation.generation.mutant import Mutant
from assay.mutation.journal import Trial
from assay.mutation.results import AuditResults
from assay.mutation.strengthening import is_held_out
from assay.mutation.summary import (
    Audit,
    Fate,
    Kill,
    MutantRow,
    ProblemAudit,
    Score,
    StrengthenedSuite,
    SuiteScore,
    total_of,
)
from assay.text import encodable

SUITES_FOLDER = "suites"
_MOST_SEARCH_KILLS = 3


def summarise(
    everything: Sequence[AuditResults],
    bad_jobs: Sequence[BadJob],
    *,
    out: str,
    target: str,
    seed: str,
    seconds: float,
) -> Audit:
    problems = [
        _problem(results, "suite.json" if len(everything) == 1 else _suite_file(results, number))
        for number, results in enumerate(everything, 1)
    ]
    names = dict.fromkeys([*RESERVED_NAMES, *(name for each in problems for name in each.suites)])
    scores = {name: [each.suites[name] for each in problems if name in each.suites] for name in names}
    fates = Counter(row.fate for each in problems for row in each.mutants)
    strengthened = [each.strengthened for each in problems if each.strengthened]
    return Audit(
        out=encodable(out),
        target=target,
        seed=seed,
        suites={name: SuiteScore(**total_of(parts)) for name, parts in scores.items() if parts},
        fates={fate: fates[fate] for fate in get_args(Fate)},
        held_out=Score(**total_of(each.held_out for each in strengthened)),
        held_out_before=Score(**total_of(each.held_out_before for each in strengthened)),
        problems=tuple(problems),
        bad_jobs=tuple(bad_jobs),
        kept=sum(results.kept for results in everything),
        seconds=round(seconds, 3),
    )


def _suite_file(results: AuditResults, number: int) -> str:
    stem = re.sub(r"[^\w-]", "_", results.target.files.problem.stem, flags=re.ASCII)[:80]
    return f"{SUITES_FOLDER}/{number}-{stem}.json"


def _problem(results: AuditResults, suite_file: str) -> ProblemAudit:
    target, control, counted = results.target, results.control, results.counted
    killable = results.killed(control.cases, counted)
    at_own_sizes = results.killed(results.cases_at_own_sizes, counted)
    standing, reason = results.standing, results.reason
    if standing == "audited" and not counted:
        standing, reason = "nothing_to_mutate", "No mutant both builds and differs, so there is no score."
    suites = {
        name: SuiteScore(
            killed=len(results.killed(cases, counted)),
            total=len(counted),
            killable=len(killable),
            killable_at_own_sizes=len(at_own_sizes),
            killed_at_own_sizes=len(results.killed(cases, at_own_sizes)),
        )
        for name, cases in control.suites.items()
        if counted
    }
    return ProblemAudit(
        problem=target.job.paths[0],
        fingerprint=fingerprint(target.job.problem),
        candidate=target.job.paths[1] if target.files.candidate else None,
        standing=standing,
        reason=reason,
        notes=(*target.generated.notes, *results.strengthening.notes),
        planted=len(target.generated.mutants),
        suites=suites,
        refused_by=control.refusals,
        skipped=control.skipped,
        base=control.base,
        mutants=tuple(_row(results, mutant) for mutant in target.mutants if mutant in results.trials),
        strengthened=_strengthened(results, killable, suite_file) if counted else None,
    )


def _row(results: AuditResults, mutant: Mutant) -> MutantRow:
    trial, suites = results.trials[mutant], results.control.suites
    failures = {
        name: [trial.failures[case] for case in cases if case in trial.failures]
        for name, cases in suites.items()
    }
    in_suites = {case for cases in suites.values() for case in cases}
    found_by_search = tuple(case for case in trial.failures if case not in in_suites)
    fate: Fate = "killed_at_other_sizes" if trial.failures else "survived"
    if results.killed(results.cases_at_own_sizes, [mutant]):
        fate = "killed"
    return MutantRow(
        **{name: getattr(mutant, name) for name in ("id", "category", "description", "file", "line")},
        diff=mutant.diff(results.target.job.candidate),
        fate=fate if trial.state == "tried" else trial.state,
        killed_by={name: found[0].status for name, found in failures.items() if found},
        found_by_search=found_by_search,
        reason=trial.note or next((each.reason for each in trial.failures.values() if each.reason), ""),
        kills=_kills(trial, suites, found_by_search[:_MOST_SEARCH_KILLS]),
        untried={name: why for name, cases in suites.items() if (why := _why_untried(trial, cases))},
    )


def _kills(trial: Trial, suites: Mapping[str, Sequence[str]], of_search: Sequence[str]) -> tuple[Kill, ...]:
    firsts = {name: _first_kill(trial, cases) for name, cases in suites.items()}
    return tuple(
        Kill(
            case=case,
            suites=tuple(name for name, first in firsts.items() if first == case),
            status=failure.status,
            reason=failure.reason,
        )
        for case, failure in trial.failures.items()
        if case in firsts.values() or case in of_search
    )


def _first_kill(trial: Trial, cases: Sequence[str]) -> str | None:
    return next((case for case in cases if case in trial.failures and case not in trial.unreached), None)


def _why_untried(trial: Trial, cases: Sequence[str]) -> str:
    """As in a verdict, a suite is passed even if some of its cases are no fair test."""
    if _first_kill(trial, cases):
        return ""
    if all(case in trial.skipped for case in cases):
        return f"It is no fair test: {trial.skipped[cases[0]]}."
    return next((trial.unreached[case] for case in cases if case in trial.unreached), "")


def _strengthened(results: AuditResults, killable: Sequence[Mutant], file: str) -> StrengthenedSuite:
    found, base = results.strengthening, results.control.base or ""
    held_out = list(filter(is_held_out, killable))

    def score(cases: Sequence[str], among: Sequence[Mutant]) -> Score:
        return Score(killed=len(results.killed([base, *cases], among)), total=len(among))

    return StrengthenedSuite(
        file=file if found.cases else None,
        cases=tuple(results.control.cases[name] for name in found.cases),
        kills=score(found.cases, killable),
        held_out=score(found.cases_without_held_out, held_out),
        held_out_before=score((), held_out),
        accepts=found.accepted,
        barred=found.barred,
    )
