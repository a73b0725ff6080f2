import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from assay.building.builder import Builder
from assay.building.cache import default_cache_dir
from assay.building.intercept import ExtensionBuildError
from assay.building.request import BuildRequest, SourceFile
from assay.building.toolchain import Toolchain

EXTENSION = "#include <torch/extension.h>\n"


def request_for(text, **fields):
    return BuildRequest(name="unit", files=[SourceFile(path="a.cpp", text=text)], units=["a.cpp"], **fields)


def unique(text):
    """No earlier run has cached this."""
    return f"// {os.urandom(8).hex()}\n{text}"


@pytest.mark.parametrize(
    ("text", "flags", "reason"),
    [
        (EXTENSION + "#ifdef TORCH_VERSION_MAJOR\n#endif", [], "tests the macro TORCH_VERSION_MAJOR"),
        (EXTENSION + "#if 1 && \\\n PY_MAJOR_VERSION > 2\n#endif", [], "tests the macro PY_MAJOR_VERSION"),
        (EXTENSION + "int LOG(int x);", [], "uses the macro LOG"),
        ("#define N 4\n" + EXTENSION, [], "defines N"),
        (EXTENSION, ["-D", "T=4"], "defines T"),
        (EXTENSION, ["-Werror"], "-Werror"),
        (EXTENSION, ["-std=c++14"], "C++14"),
        (EXTENSION + "using namespace at;", [], "opens a namespace"),
        (EXTENSION + "#include <ATen/AccumulateType.h>", [], "ATen/AccumulateType.h"),
        (EXTENSION + "#if __has_include(<x.h>)\n#endif", [], "which headers exist"),
        (EXTENSION + 'void f(py::module& m) { m.def("f", f); m.def("f", f); }', [], "two functions"),
        (EXTENSION + "//" + "x" * (3 << 20), [], "too large"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else None,
)
def test_code_that_could_silently_differ_is_left_to_the_real_headers(shim, text, flags, reason):
    report = shim.builder.build(request_for(text, cflags=flags), timeout_s=60).report
    assert reason in report.fallback_reason


def test_own_macros_and_comments_do_not_leave_the_shim_headers(shim):
    source = """
    // #ifdef TORCH_VERSION_MAJOR, using namespace at;
    #define N 4
    #ifndef M_PI
    #error
    #endif
    int f() { return N + BLOCK_ROWS; }"""
    assert (
        shim.load_inline("own_macros", source, functions="f", extra_cflags=["-O3 -DBLOCK_ROWS=2", ""]).f()
        == 6
    )


def test_an_undefined_function_of_its_own_shows_on_import_as_with_the_real_headers(shim):
    with pytest.raises(ImportError, match=r"undefined.*declared_only"):
        shim.load_inline("undefined", "int declared_only();", functions=["declared_only"])


def test_an_undefined_symbol_of_the_shim_is_left_to_the_real_headers(shim):
    source = "enum Kind { one };\nvoid f() { TORCH_CHECK(false, one); }"
    with pytest.raises(ExtensionBuildError) as failure:
        shim.load_inline("unknown_part", source, functions="f")
    assert "undefined" in failure.value.report.fallback_reason


def test_only_the_torch_namespace_that_a_header_brings_exists(shim):
    report = shim.builder.build(request_for("#include <ATen/ATen.h>\ntorch::Tensor x;"), timeout_s=60).report
    assert "a.cpp:2" in report.fallback_reason


def test_a_method_hidden_behind_a_macro_still_builds_with_the_shim(shim):
    source = "#define REDUCE prod\ntorch::Tensor f(torch::Tensor x) { return x.REDUCE(); }"
    assert shim.load_inline("hidden", source, functions="f").f(torch.tensor([2, 3])) == 6


def test_openmp_builds_with_the_shim(shim):
    source = """int f() {
        int threads = 0;
        #pragma omp parallel num_threads(2) reduction(+ : threads)
        threads += omp_get_num_threads();
        return threads;
    }"""
    assert shim.load_inline("threads", source, functions="f", extra_cflags=["-fopenmp"]).f() == 4


def test_a_second_builder_finds_the_first_ones_work():
    request = request_for(unique("int f() { return 1; }"))
    first, second = (
        Builder(default_cache_dir(), cuda_arch=None).build(request, timeout_s=60) for _ in range(2)
    )
    assert (first.report.cached, second.report.cached) == (False, True)
    assert first.libraries == second.libraries
    assert Builder(default_cache_dir(), cuda_arch=None).is_prepared(cuda=False)


def test_flags_are_part_of_the_key(shim):
    keys = {
        shim.builder.build(request_for("int x;", cflags=flags), timeout_s=60).report.key
        for flags in ([], ["-O2"])
    }
    assert len(keys) == 2


def test_equal_requests_at_once_are_built_once(shim):
    request = request_for(unique("int f() { return 1; }"))
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: shim.builder.build(request, timeout_s=60).report, range(3)))
    assert sorted(report.cached for report in reports) == [False, True, True]


def test_a_timeout_is_reported_and_not_remembered(shim):
    request = request_for(unique(EXTENSION))
    statuses = [shim.builder.build(request, timeout_s=limit).report.status for limit in (0.001, 60)]
    assert statuses == ["timeout", "built"]


def test_naming_a_folder_does_not_let_the_compiler_read_it(shim, tmp_path):
    (tmp_path / "private.h").write_text("int confidential = ;")
    request = request_for('#include "private.h"', include_dirs=[str(tmp_path)])
    report = shim.builder.build(request, timeout_s=60).report
    assert report.status == "compile_error"
    assert "confidential" not in report.log


@pytest.mark.parametrize(("missing", "advice"), [("cxx", "g++"), ("cuda_home", "CUDA toolkit")])
def test_a_missing_compiler_is_the_machines_fault(tmp_path, missing, advice):
    toolchain = dataclasses.replace(Toolchain.discover(), **{missing: None})
    builder = Builder(tmp_path, cuda_arch=None, toolchain=toolchain)
    report = builder.build(request_for("", with_cuda=True), timeout_s=60).report
    assert report.status == "unavailable"
    assert advice in report.log
    assert not builder.is_prepared(cuda=True)


def test_a_torch_that_the_shim_does_not_fit_still_builds(tmp_path):
    real = Toolchain.discover()
    other = tmp_path / "torch"
    (other / "include").mkdir(parents=True)
    (other / "include/torch").symlink_to(real.torch_include / "torch")
    (other / "lib").symlink_to(real.torch_dir / "lib")
    builder = Builder(
        tmp_path / "cache", cuda_arch=None, toolchain=dataclasses.replace(real, torch_dir=other)
    )
    report = builder.build(request_for("int x;"), timeout_s=60).report
    assert (report.status, report.route) == ("built", "full")
    assert ["will be slow" in warning for warning in builder.warnings] == [True]


def test_the_toolchain_describes_the_torch_that_is_installed():
    toolchain = Toolchain.discover()
    assert (toolchain.describe()["torch"], toolchain.torch_cuda) == (torch.__version__, torch.version.cuda)
