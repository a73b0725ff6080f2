"""A Tensara problem for each engine, and solutions to it."""

CURRENT = """import torch
from problem import Problem

class leaky_thing(Problem):
    parameters = [
        {"name": "x", "type": "float", "pointer": True, "const": True},
        {"name": "slope", "type": "float", "pointer": False, "const": False},
        {"name": "y", "type": "float", "pointer": True, "const": False},
        {"name": "shape", "type": "int", "pointer": True, "const": True},
    ]
    def __init__(self):
        super().__init__(name="leaky-thing")
    def reference_solution(self, x, slope):
        with torch.autocast("cuda", enabled=False):
            return torch.where(x > 0, x, x * slope)
    def case(self, count, dtype):
        def create():
            generator = torch.Generator(device="cuda").manual_seed(Problem.get_seed(self.name))
            return torch.rand(count, device="cuda", dtype=dtype, generator=generator), 0.25
        return {"name": f"n = {count}", "count": count, "create_inputs": create}
    def generate_test_cases(self):
        return [self.case(count, self.param_dtype("x")) for count in (1000, 9000)]
    def generate_sample(self):
        inputs = torch.tensor([-4.0, 0, 2], device="cuda"), 0.25
        return {"name": "sample", "count": 3, "create_inputs": lambda: inputs}
    def verify_result(self, expected, actual):
        return torch.allclose(actual, expected, rtol=1e-3), {"max_difference": (actual - expected).max()}
    def get_flops(self, case):
        return 2 * case["count"]
    def get_extra_params(self, case):
        return [torch.tensor([case["count"]], dtype=torch.int32)]
"""
OLD = (
    CURRENT.replace("parameters =", "unused =")
    .replace("test_cases(self)", "test_cases(self, dtype)")
    .replace('self.param_dtype("x")', "dtype")
    .replace("expected, actual):", "expected, actual, dtype):")
    + """    def get_function_signature(self):
        from ctypes import POINTER, c_float, c_int
        return {"argtypes": [POINTER(c_float), c_float, POINTER(c_float), POINTER(c_int)], "restype": None}
"""
)
C = """void solution(const float* x, float slope, float* y, const int* shape) {
    for (int i = 0; i < shape[0]; ++i) y[i] = x[i] > 0 ? x[i] : slope * x[i];
}"""
CUDA = """__global__ void leaky(const float* x, float slope, float* y, int count) {
    int i = blockIdx.x * 128 + threadIdx.x;
    if (i < count) y[i] = x[i] > 0 ? x[i] : slope * x[i];
}
extern "C" void solution(const float* x, float slope, float* y, const int* shape) {
    leaky<<<(shape[0] + 127) / 128, 128>>>(x, slope, y, shape[0]);
}"""
PYTORCH = (
    "import torch\ndef solution(x, slope, y, shape):\n    y.copy_(torch.nn.functional.leaky_relu(x, slope))"
)
