"""A ReLU candidate in CUDA, around a statement of the test's choice."""

from support.judging import candidate


def cuda_relu(statement, *, threads=256):
    source = f"""
        from torch.utils.cpp_extension import load_inline
        SOURCE = '''
        __global__ void relu(const float* x, float* y, long n) {{
          long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
          {statement}
        }}
        torch::Tensor run(torch::Tensor x) {{
          auto y = torch::empty_like(x);
          long n = x.numel();
          relu<<<(n + {threads - 1}) / {threads}, {threads}>>>(x.data_ptr<float>(), y.data_ptr<float>(), n);
          return y;
        }}
        '''
        extension = load_inline("relu", "torch::Tensor run(torch::Tensor x);", SOURCE, functions=["run"])
    """
    return candidate("extension.run(x)", top=source)


RIGHT_KERNEL = cuda_relu("if (i < n) y[i] = fmaxf(x[i], 0.f);")
TRITON_RELU = """
    import triton
    import triton.language as tl

    @triton.jit
    def each(x, y, n):
        i = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(y + i, tl.maximum(tl.load(x + i, mask=i < n), 0), mask=i < n)

    def own(x):
        y = torch.empty_like(x)
        each[(x.numel() // 256 + 1,)](x, y, x.numel())
        return y
"""
