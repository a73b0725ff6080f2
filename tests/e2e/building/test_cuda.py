import pytest
import torch

from assay.building import nvcc
from assay.building.architectures import arch_flags
from assay.building.builder import Builder
from assay.building.cache import default_cache_dir
from assay.building.intercept import BuildFailed
from assay.building.request import BuildRequest, SourceFile

DECLARATION = "torch::Tensor twice(torch::Tensor x);"
KERNELS = {
    "plain": """
        namespace { __device__ float factor = 2; }
        static __global__ void scale(const float* x, float* y) { y[threadIdx.x] = factor * x[threadIdx.x]; }
        torch::Tensor twice(torch::Tensor x) {
          auto y = torch::empty_like(x);
          scale<<<1, x.numel()>>>(x.data_ptr<float>(), y.data_ptr<float>());
          return y;
        }""",
    "half_on_the_current_stream": """
        #include <ATen/cuda/CUDAContext.h>
        #include <c10/cuda/CUDAGuard.h>
        template <class T> __global__ void scale(T* x) { x[threadIdx.x] += x[threadIdx.x]; }
        torch::Tensor twice(torch::Tensor x) {
          const at::cuda::OptionalCUDAGuard guard(device_of(x));
          TORCH_CHECK(at::cuda::getCurrentDeviceProperties()->warpSize == 32);
          auto y = x.to(torch::kBFloat16);
          AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, y.scalar_type(), "twice", [&] {
            scale<<<1, y.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(y.data_ptr<scalar_t>());
            C10_CUDA_KERNEL_LAUNCH_CHECK();
          });
          return y.to(x.dtype());
        }""",
    "packed_accessor": """
        __global__ void scale(torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> x) {
          x[blockIdx.x][threadIdx.x] *= 2;
        }
        torch::Tensor twice(torch::Tensor x) {
          auto y = x.clone();
          scale<<<y.size(0), y.size(1)>>>(y.packed_accessor32<float, 2, torch::RestrictPtrTraits>());
          return y;
        }""",
    "own_module": """
        #include <torch/extension.h>
        #include <cuda_fp16.h>
        __global__ void scale(__half* x) { x[threadIdx.x] = __hadd(x[threadIdx.x], x[threadIdx.x]); }
        torch::Tensor twice(torch::Tensor x) {
          auto y = x.to(torch::kHalf);
          scale<<<1, y.numel()>>>(reinterpret_cast<__half*>(y.data_ptr<at::Half>()));
          return y.to(x.dtype());
        }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("twice", &twice, "Doubles x", py::arg("x")); }""",
    "cublas": """
        #include <ATen/cuda/CUDAContext.h>
        torch::Tensor twice(torch::Tensor x) {
          auto y = x.clone();
          const float two = 2;
          auto handle = at::cuda::getCurrentCUDABlasHandle();
          TORCH_CUDABLAS_CHECK(cublasSscal(handle, y.numel(), &two, y.data_ptr<float>(), 1));
          return y;
        }""",
}


def load(bench, name):
    if "PYBIND11_MODULE" in KERNELS[name]:
        return bench.load_inline(name, "", KERNELS[name])
    return bench.load_inline(name, DECLARATION, KERNELS[name], functions="twice")


@pytest.mark.nvcc
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_take_the_light_route(light, name):
    if torch.version.cuda is not None:
        assert callable(load(light, name).twice)
        return
    with pytest.raises(BuildFailed) as failure:
        load(light, name)
    if name == "cublas" and failure.value.report.status == "unavailable":
        assert "is not installed" in str(failure.value)
    else:
        assert (failure.value.report.status, failure.value.report.loadable) == ("built", False)


@pytest.mark.gpu
@pytest.mark.nvcc
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_run(light, name):
    light.builder = Builder(
        default_cache_dir(), cuda_arch="{}.{}".format(*torch.cuda.get_device_capability()), only="light"
    )
    x = torch.arange(6.0, device="cuda").view(2, 3)
    module = load(light, name)
    assert torch.equal(module.twice(x), 2 * x)


@pytest.mark.nvcc
def test_a_cuda_error_points_at_the_candidates_line(make_bench, tmp_path):
    source = "\n__global__ void k(float* x) {\n    x[0] = oops;\n}"
    (tmp_path / "candidate.py").write_text(f'import torch\nsource = """{source}"""')
    bench = make_bench(None, tmp_path / "candidate.py")
    with pytest.raises(BuildFailed, match=r'candidate\.py:4:12: error: identifier "oops"') as failure:
        bench.load_inline("broken", "", source, no_implicit_headers=True)
    assert (failure.value.report.status, failure.value.report.route) == ("compile_error", "full")


@pytest.mark.nvcc
def test_what_torch_brings_only_under_nvcc_is_present_or_falls_back(light):
    reports = []
    for text in ("float lowest = -FLT_MAX;", "#ifdef THRUST_VERSION\n#endif"):
        unit = SourceFile(path="a.cu", text=f"#include <torch/types.h>\n{text}")
        request = BuildRequest(name="a", files=[unit], units=["a.cu"], with_cuda=True)
        reports.append(light.builder.build(request, timeout_s=60).report)
    assert [report.fallback_reason for report in reports] == ["", "a.cu tests the macro THRUST_VERSION"]


@pytest.mark.nvcc
def test_a_header_that_no_toolkit_has_is_the_candidates_fault(light):
    unit = SourceFile(path="a.cu", text="#include <cublas_v9.h>")
    request = BuildRequest(name="a", files=[unit], units=["a.cu"], with_cuda=True)
    assert light.builder.build(request, timeout_s=60).report.status == "compile_error"


@pytest.mark.parametrize(
    ("device", "arch_list", "flags", "codes"),
    [
        ("9.0", "", [], ["compute_90", "sm_90"]),
        ("9.0", "8.0;9.0a", [], ["sm_90a"]),
        ("8.9", "Ampere", [], ["sm_86"]),
        ("9.0", "8.9+PTX", [], ["compute_89"]),
        ("9.0", "7.5 10.0a nonsense", [], ["compute_90", "sm_90"]),
        ("9.0", "8.0", ["-gencode=arch=compute_90a,code=sm_90a"], []),
    ],
)
def test_only_code_that_this_gpu_would_run_is_compiled(device, arch_list, flags, codes):
    assert [flag.rpartition("=")[2] for flag in arch_flags(device, arch_list, flags)] == codes


def test_unfamiliar_nvcc_steps_are_left_to_nvcc():
    assert nvcc.split_passes("#$ PATH=/bin\n#$ gcc -E a.cu\n#$ cicc a.ii\n", "id") is None
