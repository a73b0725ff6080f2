"""Splits a run by the values of keys: a job's own, or else its verdict's."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from assay.batch.results import Result
from assay.errors import UsageError
from assay.reporting.samples import Run, Sample
from assay.text import shortened

_ABSENT = object()


def split(run: Run, keys: Sequence[str]) -> list[tuple[dict[str, JsonValue], Run]]:
    """In the order of their first samples. A sample that lacks a key has null for it."""
    groups: dict[str, tuple[dict[str, JsonValue], Run]] = {}
    for problem, samples in run.problems.items():
        for index, sample in enumerate(samples or [None]):
            known = run.without_verdict.get((problem, index), {})
            found = ((key, _value(sample, known, key)) for key in keys)
            values = {key: None if value is _ABSENT else value for key, value in found}
            _, group = groups.setdefault(json.dumps(values, sort_keys=True), (values, Run(run.name, {})))
            own = group.problems.setdefault(problem, [])
            if sample is None:
                group.without_verdict[problem, len(own)] = known
            own.append(sample)
    return list(groups.values())


def own_keys(runs: Sequence[Run]) -> list[str]:
    """The names of the jobs' own keys."""
    judged = (result.extra for run in runs for result in run.results)
    planned = (labels for run in runs for labels in run.without_verdict.values())
    return list(dict.fromkeys(name for keys in (*judged, *planned) for name in keys))


def check_keys(runs: Sequence[Run], keys: Sequence[str]) -> None:
    known = [
        *((result, {}) for run in runs for result in run.results),
        *((None, labels) for run in runs for labels in run.without_verdict.values()),
    ]
    for key in keys:
        if key not in Result.model_fields and all(_value(*each, key) is _ABSENT for each in known):
            own = own_keys(runs)
            raise UsageError(
                f"No job or verdict has the key {key!r:.80}. The jobs' own keys: "
                f"{shortened(', '.join(own), 300) or 'none'}. A verdict's are written as in machine.device."
            )


def _value(sample: Sample, labels: dict[str, Any], key: str) -> Any:
    if sample is None:
        return _at(labels, key.removeprefix("extra."))
    if (own := _at(sample.extra, key)) is not _ABSENT:
        return own
    return _at(sample.model_dump(mode="json", include={key.partition(".")[0]}), key)


def _at(value: Any, path: str) -> Any:
    """A dot leads into an object, unless a key has it in its name."""
    if not isinstance(value, dict):
        return _ABSENT
    if path in value:
        return value[path]
    first, dot, rest = path.partition(".")
    return _at(value.get(first), rest) if dot else _ABSENT
