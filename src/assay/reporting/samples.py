"""A run's results, grouped by problem. Each candidate for a problem is one sample."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from pydantic import JsonValue

from assay.batch.results import RESULTS, Result, read_manifest, read_results
from assay.errors import UsageError
from assay.text import encodable
from assay.verdict import Status

Sample = Result | None
"""None stands for a planned candidate without a verdict, which counts as a failure."""


@dataclass(frozen=True)
class Run:
    name: str
    problems: dict[str, list[Sample]]
    without_verdict: dict[tuple[str, int], dict[str, JsonValue]] = field(default_factory=dict)
    """The keys of the missing samples, by problem and position."""

    @classmethod
    def read(cls, folder: Path) -> "Run":
        if not (folder / RESULTS).is_file():
            raise UsageError(f"{folder} is not a folder that `assay run` wrote: it has no {RESULTS}.")
        results = {result.place: result for result in read_results(folder)}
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
            problems.setdefault(result.problem, []).append(result)
        return cls(encodable(str(folder)), problems, without_verdict)

    @property
    def results(self) -> list[Result]:
        return [sample for samples in self.problems.values() for sample in samples if sample]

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
