"""Makes a solution's entry point callable, in a worker."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from assay.building import intercept
from assay.formats import sealed
from assay.formats.flashinfer_trace.build_rules import MODULE_NAME, UnbuildableSolution, build_request
from assay.formats.flashinfer_trace.solution import Solution
from assay.formats.module_dir import ModuleDir, entry_point
from assay.formats.program import LoadContext, MissingEntryPoint
from assay.formats.sealed_loading import load_module
from assay.problem import Source


def load_entry_point(source: Source, load_context: LoadContext) -> Callable[..., Any]:
    spec = Solution.of(source).spec
    if source.language == sealed.LANGUAGE:
        module: object = load_module(MODULE_NAME, source.companions[sealed.BINARY])
    elif source.is_compiled:
        module = _build(source)
    else:
        if not load_context.strict and not spec.is_flashinfer:
            vars(intercept.cpp_extension).update(load=_refuse_building, load_inline=_refuse_building)
        module_dir = ModuleDir(Path.cwd(), source.companions, port_to_cpu=load_context.on_cpu)
        module = module_dir.run_entry(spec.entry_file, source.companions[spec.entry_file])
    return entry_point(module, spec.function, spec.entry_file)


def _build(source: Source) -> object:
    try:
        request = build_request(source)
    except UnbuildableSolution as error:
        raise MissingEntryPoint(str(error)) from None
    built = intercept.extension_for(request)
    if request.kind != "plain":
        return built
    import tvm_ffi

    return tvm_ffi.load_module(built)


def _refuse_building(*args: object, **kwargs: object) -> NoReturn:
    raise RuntimeError("SOL-ExecBench does not let a Python solution build an extension.")
