"""Asks torch's real headers about a source without building it. What that takes is made when first needed."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from assay.building.cache import CacheEntry, CacheKey
from assay.building.shim.fallback import torch_includes
from assay.building.shim.real_names import RealNames
from assay.building.shim.scanning import Code
from assay.building.shim.standard_library import include_lines
from assay.building.shim.support import ShimError, ShimLoader

PRECOMPILED = "assay_real.h"
_NAMES = "names.json"
_CUDA_HEADERS = ("cuda.h", "cuda_bf16.h", "cuda_fp16.h")  # the first attempt may leave them out

_times_wanted: Iterator[int] = itertools.count()


@dataclass(frozen=True)
class RealNamesKey(CacheKey):
    shim: str
    header: str
    under_nvcc: bool


@dataclass(frozen=True)
class RealHeaderKey(CacheKey):
    shim: str


class RealHeaders:
    def __init__(self, loader: ShimLoader) -> None:
        self._loader = loader
        self._shim = loader.key.digest()

    def names(self, code: Code, under_nvcc: bool) -> RealNames | None:
        """Of those that the code includes. None if one cannot be preprocessed here."""
        headers = {"cstddef", *torch_includes(code)}
        keys = [RealNamesKey(self._shim, header, under_nvcc) for header in sorted(headers)]
        try:
            return _union(*(self._loader.pin(key, functools.partial(self._index, key)) for key in keys))
        except ShimError:
            return None

    def precompiled(self) -> Path | None:
        """<torch/extension.h>. It costs two builds' time, so a process makes it at its second need."""
        key = RealHeaderKey(self._shim)
        if not (self._loader.cache.contains(key) or next(_times_wanted)):
            return None
        try:
            return self._loader.pin(key, functools.partial(self._precompile, key)).folder / PRECOMPILED
        except ShimError:
            return None

    def _index(self, key: RealNamesKey) -> None:
        loader, tools = self._loader, self._loader.toolchain
        source = include_lines((key.header, *(_CUDA_HEADERS if key.under_nvcc else ())))
        command = [*loader.compiler(), "-dD"]
        sources = {"host.cpp": source}
        if key.under_nvcc:
            command = [*loader.nvcc(), "-Xcompiler=-dD"]
            sources = {"device.cu": source, "host.cu": f"#undef __CUDA_ARCH__\n{source}"}
        command += ["-E", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", *tools.include_flags(cuda=True)]
        commands = [[*command, name, "-o", f"{name}.ii"] for name in sources]
        made = loader.run([commands], sources, [f"{name}.ii" for name in sources])
        names = RealNames.union(RealNames.of(each.decode(errors="replace")) for each in made.values())
        loader.cache.publish(key, {_NAMES: names.model_dump_json().encode()})

    def _precompile(self, key: RealHeaderKey) -> None:
        loader, source = self._loader, "#include <torch/extension.h>\n"
        loader.progress("Precompiling torch's headers, to report errors sooner (once)")
        command = loader.compiler("-DTORCH_API_INCLUDE_EXTENSION_H", "-x", "c++-header", PRECOMPILED)
        made = loader.run([[command]], {PRECOMPILED: source}, [f"{PRECOMPILED}.gch"])
        loader.cache.publish(key, {PRECOMPILED: source.encode(), **made})


@functools.lru_cache(16)
def _union(*entries: CacheEntry) -> RealNames:
    return RealNames.union(RealNames.model_validate_json(each.read(_NAMES)) for each in entries)
