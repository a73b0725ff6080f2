"""Builds a kernel and its mutants before they get a device."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

from assay.building import fatbin
from assay.building.builder import Builder
from assay.context import RunContext
from assay.judging.coordinator.build_service import BuildService, Prebuilt, builder_for
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.prebuild import LOADING_LIMIT_S, load_without_device, may_build
from assay.judging.options import Procedure
from assay.mutation.generation.c_code import Snippet
from assay.mutation.generation.mutant import Mutant
from assay.mutation.generation.schemata import blamed_variants, fits_in_schema, mutant_schema
from assay.mutation.targets import AuditTarget
from assay.problem import Source
from assay.text import one_line, shortened

_FEWEST_IN_A_BUILD, _MOST_IN_A_BUILD = 8, 24


@dataclass(frozen=True)
class BuiltMutant:
    """Code that is ready for a worker."""

    source: Source
    builds: Prebuilt
    variant: int = 0
    """Not 0 if its build holds other mutants too."""
    missing_tool: str = ""

    @property
    def error_log(self) -> str:
        failed = (built.report for built in self.builds.values() if built.report.status != "built")
        return "\n".join(report.log or "error" for report in failed)

    @property
    def first_error(self) -> str:
        lines = self.error_log.splitlines()
        return shortened(one_line(next((line for line in lines if "error" in line), "".join(lines[:1]))), 300)


Batch = Sequence[Mutant]


class MutantBuilder:
    """For one target. Thread-safe."""

    def __init__(
        self, target: AuditTarget, devices: Devices, shim_only: Builder, context: RunContext
    ) -> None:
        """`shim_only` never falls back on torch's real headers, which cost a minute a compile error."""
        self.spec = target.job.spec(devices.target).model_copy(update={"procedure": Procedure.MUTANTS})
        self._target = target
        self._source = target.job.candidate
        self._shim_only = shim_only
        self._usual = builder_for(context.cache_dir, devices.architecture)
        self._context = context
        self._compiles = may_build(target.job)

    def start(self, builders: Executor) -> None:
        """Before any other build is submitted, since those wait for this one."""
        self.original: Future[BuiltMutant] = builders.submit(self.build, self._source)

    def service(self, built: BuiltMutant, context: RunContext) -> BuildService:
        return BuildService(self._usual, context, built.builds)

    def build(self, source: Source) -> BuiltMutant:
        compiles = may_build(self._target.job.model_copy(update={"candidate": source}))
        return self._build(source, self._usual, {}) if compiles else BuiltMutant(source, {})

    def batches(self, mutants: Sequence[Mutant], builders: int) -> Iterator[Batch]:
        sites = self._target.generated.sites
        by_snippet: dict[Snippet, list[Mutant]] = defaultdict(list)
        alone: list[Mutant] = []
        for mutant in mutants:
            site = sites.get(mutant.id) if self._compiles else None
            (by_snippet[site.snippet] if site and fits_in_schema(site, self._source) else alone).append(
                mutant
            )
        for group in by_snippet.values():
            count = max(
                math.ceil(len(group) / _MOST_IN_A_BUILD), min(builders, len(group) // _FEWEST_IN_A_BUILD)
            )
            yield from (group[first::count] for first in range(count))
        yield from ([mutant] for mutant in alone)

    def build_batch(self, batch: Batch) -> tuple[dict[Mutant, BuiltMutant], list[Batch]]:
        """What is ready, and the batches into which a failed build has split."""
        if len(batch) == 1:
            return {batch[0]: self.build_alone(batch[0])}, []
        sites = [self._target.generated.sites[mutant.id] for mutant in batch]
        built = self._build_mutated(mutant_schema(self._source, sites))
        if not built.error_log:
            return {mutant: replace(built, variant=number) for number, mutant in enumerate(batch, 1)}, []
        blamed = blamed_variants(built.error_log)
        rest = [mutant for number, mutant in enumerate(batch, 1) if blamed and number not in blamed]
        return {}, [*filter(None, [rest]), *([mutant] for mutant in batch if mutant not in rest)]

    def build_alone(self, mutant: Mutant) -> BuiltMutant:
        source = mutant.applied_to(self._source)
        if self._compiles and mutant.place in ("host", "device"):
            return self._build_mutated(source)
        return BuiltMutant(source, self.original.result().builds)

    def is_equivalent(self, mutant: Mutant) -> bool:
        """Whether its edit has reached the compiler, and left the machine code as it was."""
        before, after = self.original.result().builds, self.build_alone(mutant).builds
        if before.keys() == after.keys():
            return False
        on_device = mutant.place == "device"
        codes = [
            [_machine_code(built.libraries, on_device) for built in each.values()] for each in (before, after)
        ]
        return codes[0] == codes[1] and any(codes[0])

    def _build_mutated(self, source: Source) -> BuiltMutant:
        """The first ones start beside the original's build, before its route is known."""

        def needs_full() -> bool:
            original = self.original.result()
            return not original.error_log and any(
                each.report.route == "full" for each in original.builds.values()
            )

        known = self.original.result().builds if self.original.done() else {}
        if not (self.original.done() and needs_full()):
            built = self._build(source, self._shim_only, known)
            if not (built.error_log and needs_full()):
                return built
        return self._build(source, self._usual, self.original.result().builds)

    def _build(self, source: Source, builder: Builder, known: Prebuilt) -> BuiltMutant:
        self._context.check_cancelled()
        builds = BuildService(builder, self._context, known)
        load_without_device(self.spec.model_copy(update={"candidate": source}), builds, LOADING_LIMIT_S)
        return BuiltMutant(source, builds.requested, missing_tool=builds.missing_tool)


def _machine_code(libraries: Sequence[tuple[str, bytes]], on_device: bool) -> list[bytes]:
    binaries = [content for _, content in libraries[-1:]]
    if not on_device:
        return binaries
    return [
        code for binary in binaries for kind, code in fatbin.entries(binary) if kind == fatbin.MACHINE_CODE
    ]
