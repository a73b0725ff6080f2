"""Builds extensions in the test's own process, and CUDA kernels that use each part of the shim headers."""

import pytest

from assay.building import intercept
from assay.building.builder import Builder
from assay.building.cache import default_cache_dir


class Extensions:
    """The interceptor wired straight to a builder, with a record of what passed between them."""

    def __init__(self, folder, only, candidate_file=None, cuda_arch=None):
        self.builder = Builder(default_cache_dir(), cuda_arch=cuda_arch, only=only)
        self.requests = []
        self.reports = []
        self._folder = folder
        with pytest.MonkeyPatch.context() as patch:
            for name in ("load", "load_inline"):
                patch.setattr(intercept.cpp_extension, name, getattr(intercept.cpp_extension, name))
            intercept.install(self._build, candidate_file=candidate_file or folder / "candidate.py")
            self.load = intercept.cpp_extension.load
            self.load_inline = intercept.cpp_extension.load_inline

    def _build(self, request):
        built = self.builder.build(request, timeout_s=900)
        self.requests.append(request)
        self.reports.append(built.report)
        for name, content in built.libraries:
            if not (self._folder / name).exists():
                (self._folder / name).write_bytes(content)
        return built.report, [self._folder / name for name, _ in built.libraries]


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
    "custom_operator": """
        #include <ATen/cuda/Exceptions.h>
        __global__ void scale(float* x, const float* by) { x[threadIdx.x] *= *by; }
        torch::Tensor twice(torch::Tensor x) {
          auto y = x.clone(), by = torch::tensor({2.0}, x.options());
          scale<<<1, x.numel()>>>(y.data_ptr<float>(), by.data_ptr<float>());
          AT_CUDA_CHECK(cudaGetLastError());
          return y;
        }
        TORCH_LIBRARY_FRAGMENT(own_kernels, m) { m.def("twice(Tensor x) -> Tensor"); }
        TORCH_LIBRARY_IMPL(own_kernels, CUDA, m) { m.impl("twice", &twice); }""",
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


def load_kernel(extensions, name):
    if "PYBIND11_MODULE" in KERNELS[name]:
        return extensions.load_inline(name, "", KERNELS[name])
    return extensions.load_inline(name, DECLARATION, KERNELS[name], functions="twice")
