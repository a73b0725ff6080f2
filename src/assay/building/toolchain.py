"""The compilers, headers and libraries of this machine, found without importing torch."""

import importlib.util
import os
import platform
import re
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import Self

from assay.building.compilers import cuda_target_dir, find_cuda_home, find_cxx, fingerprint
from assay.errors import MachineError
from assay.languages import header_libraries
from assay.sandbox.mounts import cutlass_include_dirs, header_library_dirs


@dataclass(frozen=True)
class Toolchain:
    cxx: Path | None
    cuda_home: Path | None
    python_include: Path
    torch_dir: Path
    torch_version: str
    torch_cuda: str | None
    standard: int
    """The C++ standard that this torch builds extensions with, such as 17."""

    @classmethod
    def discover(cls) -> Self:
        if (torch_dir := package_folder("torch")) is None:
            raise MachineError("torch is not installed. Install it with `pip install torch`.")
        versions = (torch_dir / "version.py").read_text()
        builder = (torch_dir / "utils/cpp_extension.py").read_text(encoding="utf-8")
        return cls(
            cxx=find_cxx(),
            cuda_home=find_cuda_home(),
            python_include=Path(sysconfig.get_path("include", scheme="posix_prefix")),
            torch_dir=torch_dir,
            torch_version=_first(r"(?m)^__version__ = '(.+)'", versions) or "unknown",
            torch_cuda=_first(r"(?m)^cuda\b.*= '(.+)'", versions),
            standard=int(_first(r"""-fPIC['"], ['"]-std=c\+\+(\d+)""", builder) or 20),
        )

    @property
    def nvcc(self) -> Path | None:
        return None if self.cuda_home is None else self.cuda_home / "bin/nvcc"

    @property
    def torch_include(self) -> Path:
        return self.torch_dir / "include"

    def describe(self) -> dict[str, str]:
        """Versions for a person to read. This runs the compilers."""
        has_headers = (self.python_include / "Python.h").is_file()
        return {
            "c++": _version(self.cxx, r".+"),
            "nvcc": _version(self.nvcc, r"(?<=V)\d+\.[\d.]+"),
            "torch": self.torch_version,
            "torch CUDA": self.torch_cuda or "none",
            "Python headers": str(self.python_include) if has_headers else "not found",
        }

    def lacks(self, *, cuda: bool) -> str | None:
        """What is missing for a build, and how to get it."""
        if self.cxx is None:
            return "There is no C++ compiler. Install g++ (`apt install g++`), or set CXX."
        if not (self.python_include / "Python.h").is_file():
            return f"Python.h is not in {self.python_include}. Install it (`apt install python3-dev`)."
        if not (self.torch_include / "torch/extension.h").is_file():
            return f"torch's C++ headers are not in {self.torch_include}. Reinstall torch with pip."
        if cuda and self.nvcc is None:
            return "There is no nvcc. Install the CUDA toolkit, and put nvcc on the path or set CUDA_HOME."
        return None

    def identity(self, *, cuda: bool) -> dict[str, str]:
        """Everything about the tools that can change a binary."""
        tools = {"c++": self.cxx, "nvcc": self.nvcc if cuda else None}
        return {
            **{name: fingerprint(path) for name, path in tools.items() if path is not None},
            "torch": f"{self.torch_version} {fingerprint(self.torch_dir / 'lib/libtorch_cpu.so')}",
            "python": str(sysconfig.get_config_var("SOABI")),
            "machine": platform.machine(),
        }

    def include_dirs(self, *, cuda: bool) -> list[Path]:
        folders = [self.torch_include, self.torch_include / "torch/csrc/api/include"]
        folders += self.cuda_include_dirs() if cuda else []
        # Naming /usr/include would move it ahead of the C++ library's own headers.
        return [folder for folder in (*folders, self.python_include) if folder != Path("/usr/include")]

    def include_flags(self, *, cuda: bool) -> list[str]:
        return [word for folder in self.include_dirs(cuda=cuda) for word in ("-isystem", str(folder))]

    def cuda_include_dirs(self) -> list[Path]:
        folders = (
            [*self._toolkit_dirs("include"), *self._cuda_wheel_dirs("include")] if self.cuda_home else []
        )
        return [folder for folder in (*folders, *header_library_dirs()) if folder != Path("/usr/include")]

    def library_dirs(self, *, cuda: bool) -> list[Path]:
        folders = [self.torch_dir / "lib"]
        if cuda and self.cuda_home is not None:
            folders += [*self._toolkit_dirs("lib64", "lib"), *self._cuda_wheel_dirs("lib")]
        return folders

    def driver_library(self) -> Path | None:
        """The toolkit's stub, or else the driver itself."""
        folders = self._toolkit_dirs("lib64/stubs", "lib/stubs")
        folders += map(
            Path, (f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/usr/local/nvidia/lib64")
        )
        files = (folder / name for folder in folders for name in ("libcuda.so", "libcuda.so.1"))
        return next((file for file in files if file.exists()), None)

    def readable(self) -> list[Path]:
        """The toolchain's own folders, for when they lie outside the system's."""
        folders = [self.torch_dir, self.python_include, *([self.cuda_home] if self.cuda_home else [])]
        folders += header_library_dirs()
        if self.cxx is not None:
            # Not its whole prefix, which may be a home folder.
            prefix = self.cxx.parent.parent
            own = ("lib/gcc", "libexec/gcc", "include/c++", "lib/clang")
            folders += [self.cxx, *(prefix / name for name in own if (prefix / name).is_dir())]
        return [folder for folder in folders if not folder.is_relative_to("/usr")]

    def environment(self) -> dict[str, str]:
        tools = [str(tool.parent) for tool in (self.cxx, self.nvcc) if tool is not None]
        return {"PATH": ":".join([*tools, "/usr/bin", "/bin"]), "LC_ALL": "C"}

    def _toolkit_dirs(self, *names: str) -> list[Path]:
        # Not a conda environment's own `include` and `lib`, which hold another Python and C++ library.
        root = self.cuda_home and (cuda_target_dir(self.cuda_home) or self.cuda_home)
        return [root / name for name in names] if root else []

    def _cuda_wheel_dirs(self, name: str) -> list[Path]:
        # A CUDA build of torch brings cuBLAS and the like, which a small toolkit lacks.
        return sorted(self.torch_dir.parent.glob(f"nvidia/*/{name}"))


def package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def cutlass_header() -> Path:
    return cutlass_include_dirs()[0] / "cutlass/cutlass.h"


def library_fingerprints() -> list[str]:
    """Of the optional libraries that candidates build against. They change when one is upgraded in place."""
    tvm_ffi = package_folder("tvm_ffi")
    files = [library.include_dirs[0] / library.headers[0] for library in header_libraries()]
    files += [tvm_ffi / "lib/libtvm_ffi.so"] if tvm_ffi else []
    return [fingerprint(path) for path in files if os.access(path, os.R_OK)]


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None


def _version(program: Path | None, pattern: str) -> str:
    if program is None:
        return "not found"
    try:
        run = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        return f"{program} does not run: {error}"
    return _first(f"({pattern})", run.stdout) or "unknown"
