"""What all builds against the shim headers share. It is built once, and kept in the cache."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from assay.building.cache import Cache, CacheEntry, CacheKey, sha256_of_files
from assay.building.shim import header_index, operators, standard_library, stubs
from assay.building.shim.scanning import macros_defined
from assay.building.toolchain import Toolchain
from assay.errors import MachineError
from assay.sandbox.commands import run_commands

HOST_HEADER = "assay_host.h"
_FOLDER = Path(__file__).parent
_TIMEOUT_S = 900
_PREPROCESSED = ("real.ii", "real_cuda.ii", "shim.ii", "shim_cuda.ii")

# Each of torch's headers that has a shim, and that shim's name in include/assay.
MAIN_HEADERS = {
    "ATen/ATen.h": "aten",
    "torch/types.h": "types",
    "torch/extension.h": "extension",
    "torch/torch.h": "extension",
}
SHIMMED_HEADERS = {
    **MAIN_HEADERS,
    "ATen/Dispatch.h": "dispatch",
    "ATen/cuda/CUDAContext.h": "cuda_context",
    "ATen/cuda/Exceptions.h": "cuda_checks",
    "c10/core/ScalarType.h": "values",
    "c10/cuda/CUDAException.h": "cuda_errors",
    "c10/cuda/CUDAGuard.h": "cuda_guard",
    "c10/cuda/CUDAStream.h": "cuda_stream",
    "c10/util/ArrayRef.h": "values",
    "c10/util/Exception.h": "checks",
    "c10/util/Optional.h": "values",
    "pybind11/pybind11.h": "binding",
    "pybind11/stl.h": "binding",
    "torch/library.h": "library",
}


class ShimError(MachineError):
    """The shim cannot work with this compiler and torch. The real headers still can."""


@dataclass(frozen=True)
class ShimKey(CacheKey):
    tools: Mapping[str, str]
    sources_sha256: str

    @classmethod
    def of(cls, toolchain: Toolchain) -> "ShimKey":
        return cls(toolchain.identity(cuda=True), sha256_of_files(_own_files(".py", ".h", ".cpp")))

    @property
    def runtime_name(self) -> str:
        return f"libassay_shim_{self.digest()[:12]}.so"

    def host_header_keys(self) -> list["HostHeaderKey"]:
        return [HostHeaderKey(self.digest(), optimised) for optimised in (False, True)]


@dataclass(frozen=True)
class HostHeaderKey(CacheKey):
    shim: str
    optimised: bool
    """GCC refuses a precompiled header unless both sides agree on this."""


class ShimSupport:
    """The shim's headers, its runtime, the link stubs, and what is known about torch's real headers."""

    def __init__(self, entry: CacheEntry, runtime_name: str) -> None:
        self.include_dir = entry.folder / "include"
        self.runtime = entry.folder / runtime_name
        self.stubs_dir = entry.folder / "stubs"
        self.header_index = header_index.TorchHeaderIndex.model_validate_json(entry.read("index.json"))
        # A build looks up a few operators of thousands, so each is parsed on use.
        self._operators = dict(
            line.split(" ", 1) for line in entry.read("operators.txt").decode().splitlines()
        )

    def overloads(self, name: str) -> list[operators.Overload]:
        return [operators.Overload(*fields) for fields in json.loads(self._operators.get(name, "[]"))]


_read_support = functools.cache(ShimSupport)


class ShimLoader(ExitStack):
    """Takes the shim's parts from the cache, and builds any that are missing. They stay until it exits."""

    def __init__(self, cache: Cache, toolchain: Toolchain, progress: Callable[[str], None]) -> None:
        super().__init__()
        self.progress = progress
        self.cache = cache
        self.toolchain = toolchain

    @functools.cached_property
    def key(self) -> ShimKey:
        return ShimKey.of(self.toolchain)

    @functools.cached_property
    def support(self) -> ShimSupport:
        return _read_support(self.pin(self.key, self._build_support), self.key.runtime_name)

    def host_header_dir(self, *, optimised: bool) -> Path | None:
        try:
            return self.pin(self.key.host_header_keys()[optimised], self._build_host_headers, self.key).folder
        except ShimError:
            return None  # It only saves time.

    def pin(self, key: CacheKey, build: Callable[[], None], lock: CacheKey | None = None) -> CacheEntry:
        """Keys that are built together share a `lock`."""
        entry = self.enter_context(self.cache.lookup(key))
        if entry is None:
            with self.cache.building(lock or key):
                if not self.cache.contains(key):
                    build()
                entry = self.enter_context(self.cache.lookup(key))
        if entry is None:
            raise ShimError("The cache is too small to hold it: raise ASSAY_CACHE_LIMIT_MB.")
        return entry

    def _build_support(self) -> None:
        toolchain, runtime = self.toolchain, self.key.runtime_name
        self.progress(f"Building the shim runtime for torch {toolchain.torch_version} (once)")
        try:
            index = operators.index_operators(toolchain.torch_include)
            generated = operators.runtime_headers(index)
            generated["assay_index_types.h"] = operators.index_types(toolchain.torch_include)
        except (OSError, LookupError, ValueError) as error:
            raise ShimError(
                f"torch {toolchain.torch_version} lays out its operators in an unknown way: {error}"
            ) from error
        generated["assay_unit_prelude.h"] = standard_library.include_lines(standard_library.PRECOMPILED)
        native = {str(path.relative_to(_FOLDER)): path.read_text() for path in _own_files(".h", ".cpp")}
        headers = {name: text for name, text in native.items() if name.startswith("include/")}
        sources = native | header_index.SOURCES | {f"unit/{name}": text for name, text in generated.items()}
        made = self.run(self._runtime_stages(), sources, [runtime, *_PREPROCESSED])
        real, real_cuda, *shim = (made[name].decode(errors="replace") for name in _PREPROCESSED)
        shim_macros = macros_defined("\n".join([*shim, *headers.values()]))
        facts = header_index.index_headers(real, real_cuda, shim_macros, toolchain.torch_include)
        texts = {
            **headers,
            **{f"include/{name}": f"#include <assay/{own}.h>\n" for name, own in SHIMMED_HEADERS.items()},
            "index.json": facts.model_dump_json(),
            "operators.txt": "".join(f"{name} {json.dumps(found)}\n" for name, found in index.items()),
        }
        self.cache.publish(self.key, _encoded(texts) | self._build_stubs() | {runtime: made[runtime]})

    def _build_host_headers(self) -> None:
        self.progress("Precompiling the host headers (once)")
        keys = {key.digest(): key for key in self.key.host_header_keys() if not self.cache.contains(key)}
        offered = set(standard_library.PRECOMPILED) & set(self.support.header_index.extension_headers)
        source = {HOST_HEADER: f"{standard_library.include_lines(offered)}#include <assay/dispatch.h>\n"}
        compiler = self.compiler("-isystem", str(self.support.include_dir))
        commands = [
            [*compiler, "-x", "c++-header", HOST_HEADER, "-O2" if key.optimised else "-O0", "-o", name]
            for name, key in keys.items()
        ]
        for name, made in self.run([commands], source, list(keys), self.support.include_dir).items():
            self.cache.publish(keys[name], _encoded(source) | {f"{HOST_HEADER}.gch": made})

    def _build_stubs(self) -> dict[str, bytes]:
        folder = self.toolchain.torch_dir / "lib"
        names = [name for name in ("libtorch_cpu.so", "libtorch_cuda.so") if (folder / name).exists()]
        script = 'nm --dynamic --defined-only --portability "$0" > "$1"'
        tables = self.run(
            [[["/bin/sh", "-c", script, str(folder / name), name] for name in names]], {}, names
        )
        sources = {f"{name}.s": stubs.stub_assembly(tables[name].decode()) for name in names}
        link = [str(self.toolchain.cxx), "-shared", "-nostdlib", "-s"]
        commands = [[*link, f"{name}.s", f"-Wl,-soname,{name}", "-o", name] for name in names]
        return {f"stubs/{name}": stub for name, stub in self.run([commands], sources, names).items()}

    def _runtime_stages(self) -> list[list[list[str]]]:
        toolchain, runtime = self.toolchain, self.key.runtime_name
        compiler = self.compiler("-Iinclude", "-Iunit", "-w")
        units, sides = ("core", "library", "operators", "python"), ("real", "shim")
        compiles = [[*compiler, "-O1", "-c", f"runtime/{unit}.cpp", "-o", f"{unit}.o"] for unit in units]
        compiles += [[*compiler, "-E", "-dD", f"{side}.cpp", "-o", f"{side}.ii"] for side in sides]
        if toolchain.nvcc:
            may_fail = ["/bin/sh", "-c", '"$@" || true', "sh"]
            nvcc = [*self.nvcc(), "-E", "-Xcompiler=-dD", *toolchain.include_flags(cuda=False), "-Iinclude"]
            compiles += [[*may_fail, *nvcc, f"{side}.cu", "-o", f"{side}_cuda.ii"] for side in sides]
        link = [
            *(str(toolchain.cxx), "-shared", "-s", *(f"{unit}.o" for unit in units), "-o", runtime),
            *(f"-L{toolchain.torch_dir / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"),
            f"-Wl,-soname,{runtime},-Bsymbolic-functions",
            # Python's symbols stay undefined until loading. `run` looks for C++ ones among the warnings.
            "-Wl,-z,defs,--warn-unresolved-symbols,--no-demangle",
        ]
        return [compiles, [link]]

    def nvcc(self) -> list[str]:
        tools = self.toolchain
        return [str(tools.nvcc), "-ccbin", str(tools.cxx), f"-std=c++{tools.standard}"]

    def compiler(self, *flags: str) -> list[str]:
        tools = self.toolchain
        return [
            str(tools.cxx),
            "-fPIC",
            f"-std=c++{tools.standard}",
            *flags,
            *tools.include_flags(cuda=False),
        ]

    def run(
        self, stages: list[list[list[str]]], texts: Mapping[str, str], outputs: Sequence[str], *readable: Path
    ) -> dict[str, bytes]:
        result = run_commands(
            stages,
            files=_encoded(texts),
            outputs=outputs,
            readable=[*self.toolchain.readable(), *readable],
            env=self.toolchain.environment(),
            timeout_s=_TIMEOUT_S,
        )
        if not result.ok or result.outputs.keys() != set(outputs):
            raise ShimError(f"{self.toolchain.cxx} could not build it:\n{result.log[:4000]}")
        if missing := re.findall(r"undefined (?:reference to .|symbol: )(_Z\w+)", result.log):
            raise ShimError(f"torch {self.toolchain.torch_version} does not export {missing[0]}.")
        return result.outputs


def _encoded(texts: Mapping[str, str]) -> dict[str, bytes]:
    return {name: text.encode() for name, text in texts.items()}


@functools.cache
def _own_files(*suffixes: str) -> tuple[Path, ...]:
    return tuple(sorted(path for path in _FOLDER.rglob("*") if path.suffix in suffixes))
