"""A run's results, grouped by problem. Each candidate for a problem is one sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Final

from pydantic import JsonValue

from assay.batch.results import RESULTS, Result, read_manifest, read_results
from assay.errors import UsageError
from assay.formats.sources import is_present
from assay.service.archive import JudgedSubmission, is_data_folder, judged_submissions
from assay.text import encodable
from assay.verdict import Part, Status

Sample = Result | None
"""None stands for a planned candidate without a verdict, which counts as a failure."""
MISSING: Final = "missing"
_MOST_NAMED = 100_000  # a run that has just begun may lack millions of verdicts


class MissingSample(Part):
    problem: str
    candidate: str | None
    """None if the problem has none."""


@dataclass(frozen=True)
class Run:
    name: str
    problems: dict[str, list[Sample]]
    without_verdict: dict[tuple[str, int], dict[str, JsonValue]] = field(default_factory=dict)
    """The keys of the missing samples, by problem and position."""

    @classmethod
    def read(cls, folder: Path) -> "Run":
        results = {result.place: result for result in _results_in(folder)}
        problems: dict[str, list[Sample]] = {}
        without_verdict = {}
        manifest = read_manifest(folder)
        for planned in manifest.problems if manifest else ():
            seen: Counter[str] = Counter()
            samples = problems[planned.problem] = []
            for candidate in planned.candidates:
                samples.append(results.pop((planned.problem, candidate, seen[candidate]), None))
                seen[candidate] += 1
            for index, (sample, candidate, labels) in enumerate(
                zip_longest(samples or [None], planned.candidates, planned.labels)
            ):
                if sample is None:
                    names = {"problem": planned.problem, "candidate": candidate}
                    without_verdict[planned.problem, index] = {**(labels or {}), **names}
        for result in results.values():
            samples = problems.setdefault(result.problem, [])
            without_verdict.pop((result.problem, len(samples)), None)  # it was planned without a candidate
            samples.append(result)
        return cls(encodable(str(folder)), problems, without_verdict)

    @property
    def results(self) -> list[Result]:
        return [sample for samples in self.problems.values() for sample in samples if sample]

    @property
    def missing(self) -> list[MissingSample]:
        return [
            MissingSample(problem=problem, candidate=self.planned_candidate(problem, index))
            for problem, index in islice(self.without_verdict, _MOST_NAMED)
        ]

    def planned_candidate(self, problem: str, index: int) -> str | None:
        name = self.without_verdict[problem, index]["candidate"]
        return name if isinstance(name, str) else None

    def scored(self) -> dict[str, list[Sample]]:
        """The samples without unjudgeable ones, which say nothing about a candidate. No list is empty."""
        scored = {}
        for problem, samples in self.problems.items():
            kept = [each for each in samples if not (each and each.status is Status.UNJUDGEABLE)]
            if kept or not samples:
                scored[problem] = kept or [None]
        return scored


def kind_of(result: Result) -> str:
    return result.evidence.kind if result.evidence and result.status is Status.WRONG_ANSWER else result.status


def conditions_of(results: Sequence[Result]) -> dict[str, list[str]]:
    """What must be equal for scores to be comparable."""
    timed = [result for result in results if result.speedup]
    return {
        "devices": sorted({str(result.machine.get("device", result.target)) for result in timed}),
        "clocks": sorted({result.speedup.clock for result in timed if result.speedup}),
        "rules": sorted({result.rules for result in results}),
        "checks": sorted({f"version {result.checks_version}" for result in results}),
    }


def _results_in(folder: Path) -> list[Result]:
    if is_present(folder / RESULTS):
        return read_results(folder)
    if not is_present(folder, folder=True):
        raise UsageError(f"There is no folder {folder}. Name the --out of a run, or a server's --data.")
    if is_data_folder(folder):
        latest = {each.original or each.id: each for each in judged_submissions(folder)}
        return list(map(_as_result, latest.values()))
    raise UsageError(
        f"{folder} has no {RESULTS}, no baselines and no server's database. "
        "Name the --out of `assay run` or `assay baseline`, or the --data of `assay serve`."
    )


def _as_result(submission: JudgedSubmission) -> Result:
    """An entry that was judged again keeps the name of its original."""
    verdict = submission.verdict
    return Result(
        **dict(verdict),
        problem=submission.problem or f"unlisted-{verdict.hashes.get('problem', '')[:12]}",
        candidate=f"{submission.entrant}/{submission.original or submission.id}",
        extra={key: getattr(submission, key) for key in ("id", "entrant", "name", "created", "final")},
    )
