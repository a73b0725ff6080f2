"""The command lines of a build. They are torch's own, plus the shim's folders and checks."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.building.request import BuildRequest
from assay.building.toolchain import Toolchain

# A request's paths cannot start with a dot.
OUTPUT = ".output"
_NVCC_FLAGS = (
    *("-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__", "-D__CUDA_NO_BFLOAT16_CONVERSIONS__"),
    *("-D__CUDA_NO_HALF2_OPERATORS__", "--expt-relaxed-constexpr"),
)


def object_file(index: int) -> str:
    return f".unit{index}.o"


@dataclass(frozen=True)
class CompileCommands:
    request: BuildRequest
    toolchain: Toolchain
    arch_flags: Sequence[str]

    @property
    def can_link(self) -> bool:
        return not self.request.with_cuda or self.toolchain.torch_cuda is not None

    def compile(self, index: int, shim_flags: Sequence[str] = ()) -> list[str]:
        unit = self.request.units[index]
        return [*self.compiler_and_flags(index, shim_flags), "-c", unit, "-o", object_file(index)]

    def compiler_and_flags(self, index: int, shim_flags: Sequence[str] = ()) -> list[str]:
        """The command for the unit at this index, without its input and output files."""
        unit = self.request.units[index]
        if self.request.kind == "plain":
            return self._plain_compiler(unit)
        shared = [*self._macros(), *(f"-I{folder}" for folder in self.request.include_dirs), *shim_flags]
        shared += self.toolchain.include_flags(cuda=self.request.with_cuda)
        return self._nvcc(shared) if self.request.is_cuda(unit) else self._cxx(shared)

    def link(self) -> list[str]:
        if self.request.kind == "plain":
            return self._link(["-lcudart"] if self.request.with_cuda else [])
        python = [] if self.request.kind == "executable" else ["-ltorch_python"]
        return self._link([*self._torch_libraries(), "-ltorch", *python])

    def link_with_shim(self, runtime: Path, stubs_dir: Path | None, *, with_cublas: bool) -> list[str]:
        """It warns of each undefined symbol."""
        flags = [str(runtime), *([f"-L{stubs_dir}"] if stubs_dir else []), *self._torch_libraries()]
        # The real link leaves cuBLAS and OpenMP undefined, to be found among torch's dependencies on loading.
        if with_cublas and self.request.with_cuda:
            flags += ["-lcublas", "-lcublasLt"]
        if any("-fopenmp" in flag for flag in (*self.request.cflags, *self.request.cuda_cflags)):
            flags.append("-fopenmp")
        flags += ["-Wl,-z,defs,--warn-unresolved-symbols", "-Wl,-Bsymbolic-functions"]
        if shutil.which("ld.gold", path=self.toolchain.environment()["PATH"]):
            flags.append("-fuse-ld=gold")  # three times as fast as GNU ld here
        return self._link(flags)

    def _plain_compiler(self, unit: str) -> list[str]:
        request, tools = self.request, self.toolchain
        folders = [*request.include_dirs, *(tools.cuda_include_dirs() if request.with_cuda else ())]
        includes = [f"-I{folder}" for folder in folders]
        if request.is_cuda(unit):
            nvcc = str(tools.nvcc), "-ccbin", str(tools.cxx), "-Xcompiler", "-fPIC"
            return [*nvcc, *includes, *self.arch_flags, *request.cuda_cflags]
        if unit.endswith(".c"):
            flags = (flag for flag in request.cflags if not flag.startswith("-std=c++"))
            return [str(tools.cxx), "-fPIC", *includes, *flags, "-x", "c"]
        return [str(tools.cxx), "-fPIC", *includes, *request.cflags]

    def _macros(self) -> list[str]:
        macros = [] if self.can_link else ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
        if self.request.kind != "executable":
            macros += [f"-DTORCH_EXTENSION_NAME={self.request.name}", "-DTORCH_API_INCLUDE_EXTENSION_H"]
        return macros

    def _cxx(self, shared: list[str]) -> list[str]:
        standard = f"-std=c++{self.toolchain.standard}"
        return [str(self.toolchain.cxx), *shared, "-fPIC", standard, *self.request.cflags]

    def _nvcc(self, shared: list[str]) -> list[str]:
        flags = self.request.cuda_cflags
        has_standard = any(flag.startswith("-std=") for flag in flags)
        return [
            *(str(self.toolchain.nvcc), "-ccbin", str(self.toolchain.cxx), *shared, *_NVCC_FLAGS),
            *(*self.arch_flags, "--compiler-options", "-fPIC", *flags),
            *([] if has_standard else [f"-std=c++{self.toolchain.standard}"]),
        ]

    def _torch_libraries(self) -> list[str]:
        for_cuda = ["-lc10_cuda", "-ltorch_cuda", "-lcudart"] if self.request.with_cuda else []
        return ["-lc10", "-ltorch_cpu", *for_cuda]

    def _link(self, libraries: list[str]) -> list[str]:
        folders = self.toolchain.library_dirs(cuda=self.request.with_cuda)
        driver = self.toolchain.driver_library()
        # Without a driver nothing can run anyway, and its absence is no fault of the code.
        wanted = [flag for flag in (*self.request.ldflags, *libraries) if driver or flag != "-lcuda"]
        folders += [driver.parent] if driver and "-lcuda" in wanted else []
        kind = f"-Wl,-rpath,{folders[0]}" if self.request.kind == "executable" else "-shared"
        return [
            *(str(self.toolchain.cxx), *map(object_file, range(len(self.request.units))), kind),
            *(_by_versioned_name(flag, folders) for flag in wanted),
            *(f"-L{folder}" for folder in folders),
            *("-o", OUTPUT),
        ]


def _by_versioned_name(flag: str, folders: Sequence[Path]) -> str:
    """NVIDIA's wheels ship libcublas.so.13 but no libcublas.so, which is what -lcublas looks for."""
    library = re.fullmatch(r"-l(\w{1,64})", flag)
    if library is None or any((folder / f"lib{library[1]}.so").exists() for folder in folders):
        return flag
    versioned = (path.name for folder in folders for path in sorted(folder.glob(f"lib{library[1]}.so.*")))
    return next((f"-l:{name}" for name in versioned), flag)
