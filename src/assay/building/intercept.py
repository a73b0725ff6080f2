"""Replaces torch's `load` and `load_inline` in the candidate's process with requests to the builder."""

import ctypes
import functools
import importlib.util
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from pydantic import ValidationError

from assay.building.diagnostics import explain
from assay.building.request import BuildReport, BuildRequest
from assay.building.sources import Arguments, CollectedSources, collect_files, collect_inline

Transport = Callable[[BuildRequest], tuple[BuildReport, list[Path]]]
Extension = ModuleType | str
"""A module, or as in torch the path of what is not one."""

_loaded_libraries: dict[str, ctypes.CDLL] = {}
_module_names: set[str] = set()
_installed: list["_Interceptor"] = []


def _import_cpp_extension() -> ModuleType:
    # On import it asks whether CUDA is available, only to print a warning. The
    # question starts the driver, after which no forked worker can use the GPU.
    is_available = torch.cuda.is_available
    torch.cuda.is_available = lambda: True
    try:
        return importlib.import_module("torch.utils.cpp_extension")
    finally:
        torch.cuda.is_available = is_available


cpp_extension = _import_cpp_extension()

# Beside a torch that lacks this interface, as 2.9 does, tvm-ffi would compile its own in every sandbox.
if not (
    any(hasattr(torch.Tensor, name) for name in ("__dlpack_c_exchange_api__", "__c_dlpack_exchange_api__"))
    or importlib.util.find_spec("torch_c_dlpack_ext")
):
    os.environ["TVM_FFI_DISABLE_TORCH_C_DLPACK"] = "1"


class ExtensionBuildError(RuntimeError):
    """The message is for the kernel's author, and the report holds the compiler's own words."""

    def __init__(self, message: str, report: BuildReport) -> None:
        super().__init__(message)
        self.report = report


def install(build: Transport, *, candidate_file: Path) -> None:
    interceptor = _Interceptor(build, candidate_file)
    _installed[:] = [interceptor]
    for name, collect in (("load_inline", collect_inline), ("load", collect_files)):
        original = inspect.unwrap(getattr(cpp_extension, name))
        setattr(cpp_extension, name, interceptor.replacement_for(original, collect))


def extension_for(request: BuildRequest) -> Extension:
    """For a candidate that is C, C++ or CUDA source and nothing else."""
    origins = {file.path: Path(file.path) for file in request.files}
    return _installed[0].extension(CollectedSources(request, origins))


class _Interceptor:
    def __init__(self, build: Transport, candidate_file: Path) -> None:
        self._build = build
        self._candidate_file = candidate_file
        self._by_request: dict[BuildRequest, Extension] = {}

    def replacement_for(
        self, original: Callable[..., Any], collect: Callable[[Arguments], CollectedSources]
    ) -> Callable[..., Extension]:
        signature = inspect.signature(original)
        by_arguments: dict[object, Extension] = {}

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Extension:
            # Some candidates ask again in every forward call, which is timed.
            key = (_frozen(args), _frozen(kwargs), os.environ.get("TORCH_CUDA_ARCH_LIST"))
            if key in by_arguments:
                return by_arguments[key]
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            collected = _within_limits(collect, bound.arguments)
            extension = self.extension(collected)
            if not collected.origins:  # Files may change between two equal calls.
                by_arguments[key] = extension
            return extension

        return replacement

    def extension(self, collected: CollectedSources) -> Extension:
        request = collected.request
        if request not in self._by_request:
            report, libraries = self._build(request)
            if not report.loadable:
                raise ExtensionBuildError(self._failure_message(report, collected), report)
            self._by_request[request] = _load(request, libraries)
        return self._by_request[request]

    def _failure_message(self, report: BuildReport, collected: CollectedSources) -> str:
        if report.status == "built":
            return f"Extension '{report.name}' compiles, but this torch has no CUDA, so it cannot be loaded."
        failed = report.status == "compile_error"
        detail = explain(report.log, collected, self._candidate_file) if failed else report.log
        return f"Error building extension '{report.name}':\n{detail}"


def _within_limits(
    collect: Callable[[Arguments], CollectedSources], arguments: Arguments
) -> CollectedSources:
    try:
        return collect(arguments)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'request'}: {fault['msg']}" for fault in error.errors()
        ]
        name = str(arguments["name"])[:128]
        report = BuildReport(name=name, status="compile_error", log="\n".join(faults[:8]))
        raise ExtensionBuildError(f"Error building extension '{name}':\n{report.log}", report) from None


def _frozen(value: object) -> object:
    if isinstance(value, dict):
        return dict, tuple((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple | set):
        return type(value), tuple(map(_frozen, value))
    return value


def _load(request: BuildRequest, libraries: list[Path]) -> Extension:
    *dependencies, path = libraries
    for dependency in dependencies:
        if dependency.name not in _loaded_libraries:
            _loaded_libraries[dependency.name] = ctypes.CDLL(str(dependency))
    if request.kind == "module":
        return import_module(request.name, path)
    if request.kind == "library":
        torch.ops.load_library(str(path))
    elif request.kind == "executable":
        path.chmod(0o755)
    return str(path)


def import_module(name: str, path: Path) -> ModuleType:
    # pybind11 hands back the module that it first made under a name. Only the last
    # part of a dotted name must match the binary, so a prefix keeps two apart.
    unique_name = f"{path.stem.rpartition('-')[2]}.{name}" if name in _module_names else name
    _module_names.add(name)
    spec: Any = importlib.util.spec_from_file_location(unique_name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
