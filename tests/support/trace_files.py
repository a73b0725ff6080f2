"""Writes problems and solutions in the formats of SOL-ExecBench and FlashInfer-Bench."""

import json

import assay
from support.judging import IMPORTS


def tensor(*shape, dtype="float32", **more):
    return {"shape": list(shape), "dtype": dtype, **more}


def definition(body="return x.relu() * scale", **changes):
    fields = {
        "name": "scaled_relu",
        "op_type": "activation",
        "axes": {"rows": {"type": "var"}, "columns": {"type": "const", "value": 96}},
        "inputs": {"x": tensor("rows", "columns"), "scale": {"shape": None, "dtype": "float32"}},
        "outputs": {"y": tensor("rows", "columns")},
    } | changes
    return {"reference": python(body, ", ".join(fields["inputs"])), **fields}


def python(body, arguments="x, scale"):
    return f"{IMPORTS}def run({arguments}):\n    {body}\n"


def workload(rows, **changes):
    inputs = {"x": {"type": "random"}, "scale": {"type": "scalar", "value": 1.5}}
    return {"uuid": f"rows-{rows}", "axes": {"rows": rows}, "inputs": inputs} | changes


def solution(files, *, entry=None, **spec):
    files = {"kernel.py": files} if isinstance(files, str) else files
    entry = entry or f"{next(iter(files))}::run"
    languages = {} if "language" in spec else {"languages": ["pytorch" if ".py::" in entry else "cuda_cpp"]}
    return {
        "name": "mine",
        "definition": "scaled_relu",
        "author": "someone",
        "spec": {
            **languages,
            "target_hardware": ["LOCAL"],
            "entry_point": entry,
            "destination_passing_style": False,
        }
        | spec,
        "sources": [{"path": path, "content": text} for path, text in files.items()],
    }


def write(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def write_problem(folder, stated=None, workloads=None):
    write(folder / "definition.json", stated or definition())
    write(folder / "workload.jsonl", *(workloads or [workload(32), workload(64)]))
    return folder


def write_trace_set(root, stated=None, workloads=None):
    stated = stated or definition()
    lines = (
        {"definition": stated["name"], "solution": None, "workload": each, "evaluation": None}
        for each in workloads or [workload(32)]
    )
    write(root / "workloads/activation/scaled_relu.jsonl", *lines)
    return write(root / "definitions/activation/scaled_relu.json", stated)


def judge(bench, given, stated=None, workloads=None, *, problem=None, **options):
    problem = problem or write_problem(bench.folder / "problem", stated, workloads)
    candidate = write(bench.folder / "solution.json", given if isinstance(given, dict) else solution(given))
    if "trace" in options:
        return assay.judge(problem, candidate, target=bench.target, seed="test", time_budget=0, **options)
    return bench.judge_files(problem, candidate, **options)


CPP = """#include <torch/extension.h>
#include "detail/relu.h"
void run(torch::Tensor x, double scale, torch::Tensor y) {
    const float* in = x.data_ptr<float>();
    float* out = y.data_ptr<float>();
    for (long i = 0, count = x.numel(); i < count; ++i) out[i] = relu(in[i]) * scale;
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }
"""
RELU_HEADER = "inline float relu(float value) { return value > 0 ? value : 0; }\n"
CUDA = """#include <torch/extension.h>
__global__ void scaled(const float* x, float scale, float* y, long count) {
    long i = blockIdx.x * 128L + threadIdx.x;
    if (i < count) y[i] = fmaxf(x[i], 0.f) * scale;
}
void run(torch::Tensor x, double scale, torch::Tensor y) {
    scaled<<<(x.numel() + 127) / 128, 128>>>(x.data_ptr<float>(), scale, y.data_ptr<float>(), x.numel());
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }
"""
