"""`assay.baseline`: every variant of the library with each compiler at each level."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from assay.baselines import folder as files
from assay.batch.machines import check_machines
from assay.building.cache import sha256_text
from assay.compiler_baseline import MODEL_VERSION, Baseline
from assay.context import RunContext
from assay.errors import MachineError, UsageError
from assay.formats.cfunction import library
from assay.formats.cfunction.library import Variant
from assay.judging.coordinator.aarch64 import measure_compilers
from assay.judging.coordinator.evaluate import start_servers
from assay.storage.files import claimed
from assay.targets import host
from assay.targets.aarch64.cores import core_named
from assay.targets.aarch64.tools import Tools
from assay.text import encodable
from assay.verdict import Note, Part, Versioned


class Skipped(Part):
    id: str
    reason: str


class BaselineSummary(Versioned):
    out: str
    cpu: str
    variants: int
    kept: int
    """Those whose files were up to date."""
    built: int = 0
    skipped: tuple[Skipped, ...] = ()
    warnings: tuple[Note, ...] = ()
    seconds: float = 0.0


def baseline(
    *,
    out: str | os.PathLike[str],
    only: str | Sequence[str] = "*",
    cpu: str | None = None,
    other_bounds: int = 0,
    workers: int | None = None,
    progress: Callable[[BaselineSummary], None] | None = None,
) -> BaselineSummary:
    """Write `{id}.json` into `out` for each variant that matches `only`, or one of several patterns.

    docs/aarch64.md has the options. Raises UsageError for a wrong option, and another AssayError if a tool is
    missing.
    """
    start, folder, core = time.monotonic(), Path(out), core_named(cpu).name
    if type(other_bounds) is not int or other_bounds < 0:
        raise UsageError(f"other_bounds must be a whole number from 0 up, not {other_bounds!r}.")
    check_machines(workers, None)
    groups = [[each, *_siblings(each)[:other_bounds]] for each in _matching(only)]
    tools, cancelled = Tools.find(), threading.Event()
    identity, context = tools.identity, RunContext().until(cancelled)
    with claimed(folder):
        earlier = [files.kept(folder, group[0].id, core) for group in groups]
        wanted = [
            group
            for group, old in zip(groups, earlier, strict=True)
            if not old or old.job != _job_hash(group, core, identity)
        ]
        summary = BaselineSummary(
            out=encodable(str(folder)), cpu=core, variants=len(groups), kept=len(groups) - len(wanted)
        )
        with ThreadPoolExecutor(workers or host.cores()) as pool:
            try:
                for future in as_completed(
                    [pool.submit(_measure, group, core, tools, context) for group in wanted]
                ):
                    if isinstance(result := future.result(), Skipped):
                        changes: dict[str, object] = {"skipped": (*summary.skipped, result)}
                    else:
                        files.write_baseline(folder, result)
                        changes = {"built": summary.built + 1, "warnings": result.warnings}
                    summary = summary.model_copy(
                        update=changes | {"seconds": round(time.monotonic() - start, 3)}
                    )
                    (progress or (lambda _: None))(summary)
            finally:
                cancelled.set()
    return summary


def _matching(only: str | Sequence[str]) -> list[Variant]:
    patterns = [only] if isinstance(only, str) else only
    if not (isinstance(patterns, Sequence) and patterns):
        raise UsageError(f"only must be a pattern, or a list of them, not {only!r:.80}.")
    return list(dict.fromkeys(variant for pattern in patterns for variant in library.matching(pattern)))


def _siblings(variant: Variant) -> list[Variant]:
    """The same kernel at other loop bounds, the nearest first."""

    def scale(each: Variant) -> float:
        return sum(math.log(int(bound)) for bound in each.size.split("x"))

    family = (
        each for each in library.variants().values() if (each.kind, each.type) == (variant.kind, variant.type)
    )
    return sorted(
        (each for each in family if each != variant), key=lambda each: abs(scale(each) - scale(variant))
    )


def _job_hash(group: list[Variant], cpu: str, tools: tuple[str, ...]) -> str:
    return sha256_text(repr((MODEL_VERSION, cpu, tools, [each.text for each in group])))


def _measure(group: list[Variant], cpu: str, tools: Tools, context: RunContext) -> Baseline | Skipped:
    start_servers(context)
    found = []
    for variant in group:
        context.check_cancelled()
        result = measure_compilers(variant.source, cpu, tools, context)
        if not isinstance(result, Baseline):
            outcome = result.outcome
            if outcome.machine_failed:  # it would fail for all the others too
                raise MachineError(f"{outcome.reason} {outcome.detail[-500:]}".strip())
            where = "" if variant is group[0] else f"At the bounds {variant.size}: "
            return Skipped(id=group[0].id, reason=where + outcome.reason)
        found.append(result)
    builds, own = [build for each in found for build in each.builds], found[0]
    job = _job_hash(group, cpu, tools.identity)
    return Baseline.of(builds, cpu=own.cpu, tools=own.tools, warnings=own.warnings, job=job)
