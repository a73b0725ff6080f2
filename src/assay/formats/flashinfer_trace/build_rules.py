"""How each benchmark compiles a C++ or CUDA solution."""

from pydantic import ValidationError

from assay.building.request import BuildRequest, SourceFile, split_flags
from assay.building.toolchain import package_folder
from assay.formats.flashinfer_trace.solution import UNIT_SUFFIXES, CompileOptions, Solution, Spec
from assay.problem import Source
from assay.sandbox.mounts import cutlass_include_dirs

MODULE_NAME = "benchmark_kernel"
_TVM_FFI_FLAGS = ("-std=c++20", "-O2")


class UnbuildableSolution(Exception):
    """It has a path or a flag that no compiler may be given. The message quotes no source."""


def build_request(source: Source) -> BuildRequest:
    try:
        return _request(source)
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise UnbuildableSolution(f"{source.name} cannot be built: {cause}.") from None


def _request(source: Source) -> BuildRequest:
    spec, with_cuda = Solution.of(source).spec, source.language == "cuda"
    considered = [path for path in source.companions if spec.is_flashinfer or "/" not in path]
    units = [path for path in considered if path.endswith(UNIT_SUFFIXES)]
    if not units:
        raise ValueError("there is no C, C++ or CUDA file at the top level of the solution")
    request = BuildRequest(
        name=MODULE_NAME,
        files=tuple(SourceFile(path=path, text=text) for path, text in source.companions.items()),
        units=tuple(units),
        include_dirs=(".",),
        with_cuda=with_cuda,
    )
    if spec.chosen_binding == "tvm-ffi":
        flags = _for_tvm_ffi(with_cuda)
    else:
        flags = {} if spec.is_flashinfer else _for_sol_execbench(spec, with_cuda)
    return BuildRequest.model_validate(request.model_dump() | flags)


def _for_sol_execbench(spec: Spec, with_cuda: bool) -> dict[str, object]:
    options = spec.compile_options or CompileOptions(cuda_cflags=[])
    return {
        "include_dirs": (".", *(str(folder) for folder in cutlass_include_dirs() if folder.is_dir())),
        "cflags": split_flags(options.cflags),
        "cuda_cflags": split_flags(options.cuda_cflags) if with_cuda else (),
        "ldflags": [flag for flag in split_flags(options.ld_flags) if with_cuda or flag != "-lcuda"],
        # Only the code for the GPU that judges is built.
        "arch_list": "10.0a" if "B200" in spec.target_hardware else "",
    }


def _for_tvm_ffi(with_cuda: bool) -> dict[str, object]:
    package = package_folder("tvm_ffi")
    return {
        "kind": "plain",
        "include_dirs": (".", f"{package}/include"),
        "cflags": _TVM_FFI_FLAGS,
        "cuda_cflags": _TVM_FFI_FLAGS,
        "ldflags": (f"-L{package}/lib", "-ltvm_ffi", *(("-lcuda", "-lcublas") if with_cuda else ())),
    }
