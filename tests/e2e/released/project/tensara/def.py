import torch
from problem import Problem


class double(Problem):
    parameters = [
        {"name": "x", "type": "float", "pointer": True, "const": True},
        {"name": "y", "type": "float", "pointer": True, "const": False},
    ]

    def __init__(self):
        super().__init__(name="double")

    def reference_solution(self, x):
        return x * 2

    def generate_test_cases(self):
        return [{"name": "eight", "create_inputs": lambda: (torch.rand(8, device="cuda"),)}]

    def generate_sample(self):
        return {"name": "sample", "create_inputs": lambda: (torch.tensor([-1.0, 3.0], device="cuda"),)}

    def verify_result(self, expected, actual):
        return torch.allclose(actual, expected), {}

    def get_flops(self, case):
        return 8

    def get_extra_params(self, case):
        return []
