import pytest
import torch
from support.building import KERNELS, load_kernel

from assay.building.intercept import ExtensionBuildError
from assay.building.request import BuildRequest, SourceFile


@pytest.mark.nvcc
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_build_with_the_shim_headers(shim, name):
    if torch.version.cuda is not None:
        assert callable(load_kernel(shim, name).twice)
        return
    with pytest.raises(ExtensionBuildError) as failure:
        load_kernel(shim, name)
    if name == "cublas" and failure.value.report.status == "unavailable":
        assert "is not installed" in str(failure.value)
    else:
        assert (failure.value.report.status, failure.value.report.loadable) == ("built", False)


@pytest.mark.nvcc
def test_a_cuda_error_points_at_the_candidates_line(make_extensions, tmp_path):
    source = "\n__global__ void k(float* x) {\n    x[0] = oops;\n}"
    (tmp_path / "candidate.py").write_text(f'import torch\nsource = """{source}"""')
    extensions = make_extensions(None, tmp_path / "candidate.py")
    with pytest.raises(ExtensionBuildError, match=r'candidate\.py:4:12: error: identifier "oops"') as failure:
        extensions.load_inline("broken", "", source, no_implicit_headers=True)
    assert (failure.value.report.status, failure.value.report.route) == ("compile_error", "light")


@pytest.mark.nvcc
def test_what_torch_brings_only_under_nvcc_is_present_or_falls_back(shim):
    reports = []
    for text in ("float lowest = -FLT_MAX;", "#ifdef THRUST_VERSION\n#endif"):
        unit = SourceFile(path="a.cu", text=f"#include <torch/types.h>\n{text}")
        request = BuildRequest(name="a", files=[unit], units=["a.cu"], with_cuda=True)
        reports.append(shim.builder.build(request, timeout_s=60).report)
    assert [report.fallback_reason for report in reports] == ["", "a.cu tests the macro THRUST_VERSION"]


@pytest.mark.nvcc
def test_a_header_that_no_toolkit_has_is_the_candidates_fault(shim):
    unit = SourceFile(path="a.cu", text="#include <cublas_v9.h>")
    request = BuildRequest(name="a", files=[unit], units=["a.cu"], with_cuda=True)
    assert shim.builder.build(request, timeout_s=60).report.status == "compile_error"
