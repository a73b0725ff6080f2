"""Judges references against themselves, and holds the device time against cold-cache CUPTI. Needs a GPU."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import assay

PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return {expression}
def get_inputs():
    return [torch.rand({shape})]
def get_init_inputs():
    return []
"""
CASES = {
    "relu 1.5 Mi": ("torch.relu(x)", "1536, 1024"),
    "relu 16 Mi": ("torch.relu(x)", "4096, 4096"),
    "softmax 16 Mi": ("torch.softmax(x, 1)", "4096, 4096"),
    "relu 256 Mi": ("torch.relu(x)", "16384, 16384"),
    "matmul 256": ("x @ x", "256, 256"),
    "matmul 1024": ("x @ x", "1024, 1024"),
    "matmul 4096": ("x @ x", "4096, 4096"),
    "matmul 6144": ("x @ x", "6144, 6144"),
    "matmul 10800": ("x @ x", "10800, 10800"),
    "waits for host": ("x * x.max().item()", "4096, 4096"),
}


def cupti_microseconds(source: str) -> float:
    import torch

    namespace: dict = {}
    exec(source, namespace)
    with torch.device("cuda"):
        model, inputs = namespace["Model"](), namespace["get_inputs"]()
        ballast = torch.empty(32 << 20, dtype=torch.int64)
    model(*inputs)
    samples = []
    for _ in range(7):
        with torch.profiler.profile(
            activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True
        ) as profile:
            ballast.zero_()
            model(*inputs)
            torch.cuda.synchronize()
        events = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
        events.sort(key=lambda event: event.time_range.start)
        samples.append(sum(event.device_time for event in events[1:]))  # the first is the flush
    return statistics.median(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="verdicts for each case")
    parser.add_argument("--only", default="", help="part of a case's name")
    options = parser.parse_args()
    sources = {
        name: PROBLEM.format(expression=expression, shape=shape)
        for name, (expression, shape) in CASES.items()
        if options.only in name
    }
    with tempfile.TemporaryDirectory() as folder:
        problem, itself = Path(folder, "problem.py"), Path(folder, "itself.py")
        itself.write_text("ModelNew = Model")
        verdicts = []
        for name, source in sources.items():
            problem.write_text(source)
            verdicts += [(name, assay.judge(problem, itself, target="cuda")) for _ in range(options.repeats)]
    cupti = {name: cupti_microseconds(source) for name, source in sources.items()}
    print(f"{'':15} {'CUPTI µs':>10} {'Assay µs':>10} {'call µs':>10}  against itself")
    misses = 0
    for name, verdict in verdicts:
        if not verdict.accepted:
            sys.exit(f"{name}: {verdict.reason}\n{verdict.detail}")
        times, speedup = verdict.workloads[0].timing.candidate, verdict.speedup
        device = times.device_ns / 1000
        close = abs(device - cupti[name]) <= 0.05 * cupti[name] + 5 and 0.97 <= speedup.value <= 1.03
        misses += not close
        print(
            f"{name:15} {cupti[name]:10.1f} {device:10.1f} {times.call_ns / 1000:10.1f}  "
            f"{speedup.value:.3f} ({speedup.low:.3f} to {speedup.high:.3f}) "
            f"{len(times.device_samples_ns):4} rounds "
            f"{verdict.seconds['total']:5.1f} s {'' if close else 'MISS'}"
        )
    print(
        f"{verdicts[0][1].machine['device']}: {misses} outside 5% + 5 µs of CUPTI, or 0.97 to 1.03 of itself"
    )
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
