"""Which errors are reported without a build against the real headers."""

import pytest

from assay.building.request import BuildRequest, SourceFile
from assay.building.shim import real_headers

KERNEL = "#define CHECKED(x) TORCH_CHECK(x)\n__global__ void k(float* x) {{\n{};\n}}"
HOST = "void f(torch::Tensor x) {{\n{};\n}}"


def report_for(builder, name, text):
    unit = SourceFile(path=name, text=f"#include <torch/extension.h>\n{text}")
    request = BuildRequest(name="a", files=[unit], units=[name], with_cuda=name.endswith(".cu"))
    return builder.build(request, timeout_s=300).report


def on_device(*values):
    return pytest.param("a.cu", *values, marks=pytest.mark.nvcc)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.cpp", HOST.format("x.no_such_method()")),
        ("a.cpp", HOST.format("x.add_(stride)")),
        ("a.cpp", "auto bound = &matmul;"),
        ("a.cpp", "int f() { return 1 }"),
        on_device(HOST.format("C10_CUDA_KERNEL_LAUNCH_CHECK()")),
        on_device(KERNEL.format("x[idx] = 0")),
        on_device(KERNEL.format("x[threadIdx.w] = 0")),
        on_device(KERNEL.format("x + 1 = 0")),
    ],
)
def test_an_error_that_no_header_could_mend_is_final(shim, name, text):
    report = report_for(shim.builder, name, text)
    assert (report.status, report.fallback_reason) == ("compile_error", "")
    assert name in report.log


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.cpp", HOST.format("x.grad()")),
        ("a.cpp", HOST.format("torch::nn::ReLU layer")),
        ("a.cpp", HOST.format("PyObject* object")),
        ("a.cpp", HOST.format("auto print = &PyErr_Print")),
        ("a.cpp", HOST.format("isFloat8Type(x.scalar_type())")),
        ("a.cpp", "c10::complex<float> own_name;\nauto other = own_name;"),
        on_device(KERNEL.format("x[0] = thrust::complex<float>(1, 2).real()")),
        on_device(KERNEL.format("x[0] = cuda::std::numeric_limits<float>::max()")),
    ],
)
def test_an_error_that_the_real_headers_may_mend_is_left_to_them(shim, name, text):
    assert "the shim headers gave" in report_for(shim.builder, name, text).fallback_reason


def test_a_doubtful_error_after_a_final_one_is_not_shown(shim):
    report = report_for(shim.builder, "a.cpp", HOST.format("first_fault = 1; second_fault = 2; x.grad()"))
    assert "second_fault' was" in report.log and "named 'grad'" not in report.log


def test_the_precompiled_real_headers_settle_other_errors_in_host_code(make_extensions, monkeypatch):
    monkeypatch.setattr(real_headers, "_times_wanted", iter([1]))
    report = report_for(make_extensions().builder, "a.cpp", HOST.format("x.grad();\nint count = x.sizes()"))
    assert (report.status, report.route) == ("compile_error", "full")
    assert "a.cpp:4" in report.log and "-Wfatal-errors" in report.log
