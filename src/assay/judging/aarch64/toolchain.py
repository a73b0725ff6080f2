"""The tools as set up for one core, and the cache of what they have made."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ConfigDict

from assay.building.cache import Cache, CacheKey, sha256_text
from assay.compiler_baseline import MODEL_VERSION
from assay.problem import Record
from assay.targets.aarch64.compiling import CrossCompiler
from assay.targets.aarch64.cores import Core
from assay.targets.aarch64.emulator import build_harness, harness_source
from assay.targets.aarch64.model import Model, stand_in
from assay.targets.aarch64.tools import Tools
from assay.verdict import Note

Made = TypeVar("Made", bound=Record)
_FILE = "record.json"


@dataclass(frozen=True)
class EmulationKey(CacheKey):
    kind: str
    about: str
    cpu: str
    tools: tuple[str, ...]
    harness: str
    version: int = MODEL_VERSION


class ToolSetup(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    harness: bytes
    gcc_cpu: str
    libraries: tuple[str, ...]
    versions: dict[str, str]
    warnings: tuple[Note, ...]


class Aarch64Toolchain:
    def __init__(self, tools: Tools, core: Core, cache_dir: Path) -> None:
        """Raises MachineError."""
        self.tools = tools
        self.core = core
        self.model = Model(tools, core)
        self._cache = Cache(cache_dir)
        self.setup = self.once(ToolSetup, "", self._set_up)
        self.compiler = CrossCompiler(tools, core, self.setup.gcc_cpu, self.setup.libraries)

    def once(self, kind: type[Made], about: str, make: Callable[[], Made]) -> Made:
        identity = self.core.name, self.tools.identity, sha256_text(harness_source())
        key = EmulationKey(kind.__name__, sha256_text(about), *identity)
        with self._cache.building(key):
            with self._cache.lookup(key) as entry:
                if entry:
                    return kind.model_validate_json(entry.read(_FILE))
            made = make()
            self._cache.publish(key, {_FILE: made.model_dump_json().encode()})
            return made

    def _set_up(self) -> ToolSetup:
        tools, core = self.tools, self.core
        programs = {"gcc": tools.gcc, "clang": tools.clang, "llvm-mca": tools.mca, "qemu": tools.qemu}
        versions = {name: tools.version(path) for name, path in programs.items()}
        warnings = []
        if other := stand_in(tools, core.name):
            message = (
                f"llvm-mca {versions['llvm-mca']} prices the {core.title} with its model of the "
                f"{'Cortex-' * other.startswith('A')}{other}. Install llvm-22."
            )
            warnings.append(Note(id="stand-in-model", message=message))
        compiler = CrossCompiler.set_up(tools, core)
        return ToolSetup(
            harness=build_harness(tools),
            gcc_cpu=compiler.gcc_cpu,
            libraries=compiler.libraries,
            versions=versions,
            warnings=tuple(warnings),
        )
