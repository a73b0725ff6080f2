"""The baseline of the other benchmarks: a verdict the usual way, in this process.

Stock load_inline, inputs drawn on the CPU, 5 checks and 100 timings of each side.
"""

import statistics
import sys
from contextlib import suppress
from pathlib import Path

import torch


def draw(namespace: dict, seed: int) -> list:
    torch.manual_seed(seed)
    return [value.cuda() if isinstance(value, torch.Tensor) else value for value in namespace["get_inputs"]()]


def construct(namespace: dict, name: str) -> torch.nn.Module:
    torch.manual_seed(42)
    arguments = namespace["get_init_inputs"]()
    torch.manual_seed(42)
    return namespace[name](*arguments).cuda()


def mean_milliseconds(model: torch.nn.Module, inputs: list) -> float:
    ballast = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
    samples = []
    for _ in range(103):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        ballast.zero_()
        start.record()
        model(*inputs)
        end.record()
        torch.cuda.synchronize()
        samples.append(start.elapsed_time(end))
    return statistics.fmean(samples[3:])


@torch.no_grad()
def main(problem: Path, solution: Path, *, timed: bool = True) -> None:
    namespace: dict = {"__name__": "solution"}
    exec(problem.read_text(), namespace)
    reference = construct(namespace, "Model")
    exec(compile(solution.read_text(), solution, "exec"), namespace)  # Triton reads its kernels' file
    candidate = construct(namespace, "ModelNew")
    right = True
    for seed in range(5):
        inputs = draw(namespace, seed)
        right &= torch.allclose(reference(*inputs), candidate(*inputs), rtol=1e-4, atol=1e-4)
        if not (right or timed):
            break
    print(
        right, right and timed and mean_milliseconds(reference, inputs) / mean_milliseconds(candidate, inputs)
    )


if __name__ == "__main__":
    with suppress(RuntimeError, ImportError):  # a solution may fail to build, or crash
        if sys.argv[3:] == ["--build-only"]:
            exec(Path(sys.argv[2]).read_text(), {})
        else:
            main(Path(sys.argv[1]), Path(sys.argv[2]), timed=sys.argv[3:] != ["--checks-only"])
