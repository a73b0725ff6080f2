"""Replaces torch's `load` and `load_inline` in the candidate's process with requests to the builder."""

import ctypes
import functools
import importlib.machinery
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
from assay.building.gathering import Arguments, Gathered, gather_files, gather_inline
from assay.building.request import BuildReport, BuildRequest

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


class BuildFailed(RuntimeError):
    """The message is for the kernel's author, and the report holds the compiler's own words."""

    def __init__(self, message: str, report: BuildReport) -> None:
        super().__init__(message)
        self.report = report


def install(build: Transport, *, candidate_file: Path) -> None:
    interceptor = _Interceptor(build, candidate_file)
    _installed[:] = [interceptor]
    for name, gather in (("load_inline", gather_inline), ("load", gather_files)):
        original = inspect.unwrap(getattr(cpp_extension, name))
        setattr(cpp_extension, name, interceptor.stand_in_for(original, gather))


def extension_for(request: BuildRequest) -> Extension:
    """For a candidate that is C, C++ or CUDA source and nothing else."""
    return _installed[0].extension(Gathered(request, {file.path: Path(file.path) for file in request.files}))


class _Interceptor:
    def __init__(self, build: Transport, candidate_file: Path) -> None:
        self._build = build
        self._candidate_file = candidate_file
        self._by_request: dict[BuildRequest, Extension] = {}

    def stand_in_for(
        self, original: Callable[..., Any], gather: Callable[[Arguments], Gathered]
    ) -> Callable[..., Extension]:
        signature = inspect.signature(original)
        by_arguments: dict[object, Extension] = {}

        @functools.wraps(original)
        def stand_in(*args: Any, **kwargs: Any) -> Extension:
            # Some candidates ask again in every forward call, which is timed.
            key = (_frozen(args), _frozen(kwargs), os.environ.get("TORCH_CUDA_ARCH_LIST"))
            if key in by_arguments:
                return by_arguments[key]
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            gathered = _within_limits(gather, bound.arguments)
            extension = self.extension(gathered)
            if not gathered.origins:  # Files may change between two equal calls.
                by_arguments[key] = extension
            return extension

        return stand_in

    def extension(self, gathered: Gathered) -> Extension:
        request = gathered.request
        if request not in self._by_request:
            report, libraries = self._build(request)
            if not report.loadable:
                raise BuildFailed(self._why(report, gathered), report)
            self._by_request[request] = _load(request, libraries)
        return self._by_request[request]

    def _why(self, report: BuildReport, gathered: Gathered) -> str:
        if report.status == "built":
            return f"Extension '{report.name}' compiles, but this torch has no CUDA, so it cannot be loaded."
        detail = (
            explain(report.log, gathered, self._candidate_file)
            if report.status == "compile_error"
            else report.log
        )
        return f"Error building extension '{report.name}':\n{detail}"


def _within_limits(gather: Callable[[Arguments], Gathered], arguments: Arguments) -> Gathered:
    try:
        return gather(arguments)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'request'}: {fault['msg']}" for fault in error.errors()
        ]
        name = str(arguments["name"])[:128]
        report = BuildReport(name=name, status="compile_error", log="\n".join(faults[:8]))
        raise BuildFailed(f"Error building extension '{name}':\n{report.log}", report) from None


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
    loader = importlib.machinery.ExtensionFileLoader(unique_name, str(path))
    spec = importlib.machinery.ModuleSpec(unique_name, loader, origin=str(path))
    spec.has_location = True
    module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
