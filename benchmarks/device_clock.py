"""Holds Assay's clocks against cold-cache CUPTI and a plain warm loop. Needs a GPU.

A reference that is judged against itself should score 1, within 3% plus 5 µs of CUPTI's time. A kernel
should score within 25% of CUPTI's ratio, and end to end within 15% of the loop's.
The exit status is 1 if any does not.
"""

import argparse
import functools
import runpy
import statistics
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
from lib import clocks

import assay
from assay import Verdict
from assay.backports import tomllib

DATA = tomllib.loads((Path(__file__).parent / "data" / "short_kernels.toml").read_text())
LOOPS = 9

Pair = list[float]
"""The kernel's time and the reference's."""


def write(folder: Path, name: str, case: dict[str, Any]) -> tuple[Path, Path]:
    arguments, dtype = ", ".join("xy"[: len(case["shapes"])]), case.get("dtype", "float32")
    inputs = ", ".join(f"torch.rand({shape}, dtype=torch.{dtype})" for shape in case["shapes"])
    problem, candidate = (folder / f"{name.replace(' ', '_')}_{part}.py" for part in ("problem", "kernel"))
    functions = (
        f"def inputs():\n    return [{inputs}]\ndef reference({arguments}):\n    return {case['reference']}"
    )
    problem.write_text(f"import torch\n{functions}\n")
    preamble, kernel = DATA["preambles"].get(name.split()[0], ""), case.get("kernel", case["reference"])
    candidate.write_text(f"import torch\n{preamble}\ndef kernel({arguments}):\n    return {kernel}\n")
    return problem, candidate


def calls_of(problem: Path, candidate: Path) -> list[clocks.Call]:
    """The kernel's and the reference's, in this process."""
    names = runpy.run_path(str(problem)) | runpy.run_path(str(candidate))
    with torch.device("cuda"):
        inputs = names["inputs"]()
    calls = [functools.partial(names[name], *inputs) for name in ("kernel", "reference")]
    for call in calls:
        call()
    return calls


@torch.no_grad()
def other_clocks(files: dict[str, tuple[Path, Path]]) -> dict[str, tuple[Pair, list[Pair]]]:
    """For each case, CUPTI's times and each loop's. The host's speed drifts, so the cases take turns."""
    calls = {name: calls_of(*each) for name, each in files.items()}
    loops = [{name: list(map(clocks.loop_ns, each)) for name, each in calls.items()} for _ in range(LOOPS)]
    return {
        name: (list(map(clocks.cupti_ns, each)), [turn[name] for turn in loops])
        for name, each in calls.items()
    }


def report(name: str, verdict: Verdict, cupti: Pair, loops: list[Pair]) -> bool:
    """Returns whether it meets the expectations."""
    if not verdict.accepted:
        print(f"{name:18} {verdict.status}: {verdict.reason}\n{verdict.detail}")
        return False
    own, speedup, whole = verdict.workloads[0].timing.candidate, verdict.speedup, verdict.speedup_end_to_end
    gains = [reference / kernel for kernel, reference in loops]
    loop_ns = statistics.median(kernel for kernel, _ in loops)
    ratios = cupti[1] / cupti[0], statistics.median(gains)
    if "kernel" in DATA["cases"][name]:
        meets = abs(speedup.value / ratios[0] - 1) <= 0.25 and abs(whole.value / ratios[1] - 1) <= 0.15
    else:
        meets = abs(own.scored_ns - cupti[0]) <= 0.03 * cupti[0] + 5000 and speedup.low <= 1 <= speedup.high
    print(
        f"{name:18}",
        *(f"{each / 1000:9.1f}" for each in (cupti[0], own.scored_ns, loop_ns, own.call_ns)),
        *(f"{each:7.3f}" for each in (ratios[0], speedup.value)),
        f"{(speedup.high - speedup.low) / 2 / speedup.value:6.1%}",
        *(f"{each:7.3f}" for each in (min(gains), max(gains), ratios[1], whole.value)),
        f"{verdict.roof.share:5.0%} {own.gated!s:>5}",
        "" if meets else "MISS",
    )
    return meets


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=1, help="verdicts for each case")
    parser.add_argument("--only", action="append", metavar="GLOB", help="such as 'triton *'. Repeatable")
    parser.add_argument("--workers", type=int, default=4, help="verdicts at a time")
    options = parser.parse_args()
    names = [name for name in DATA["cases"] if any(fnmatchcase(name, glob) for glob in options.only or "*")]
    with tempfile.TemporaryDirectory() as folder:
        files = {name: write(Path(folder), name, DATA["cases"][name]) for name in names}
        with assay.Judge(target="cuda", workers=options.workers) as judge:
            sources = [tuple(path.read_text() for path in files[name]) for name in names * options.repeats]
            verdicts = judge.batch(sources)
        others = other_clocks(files)
    print(f"{'':18} {'device µs':>19} {'a call, µs':>19} {'speed-up':>22} {'end to end':>31}")
    print(
        f"{'':18} {'CUPTI':>9} {'Assay':>9} {'loop':>9} {'Assay':>9} {'CUPTI':>7} {'Assay':>7} {'±':>6} "
        f"{'least':>7} {'most':>7} {'loop':>7} {'Assay':>7} {'roof':>5} gated"
    )
    results = [
        report(name, verdict, *others[name])
        for name, verdict in zip(names * options.repeats, verdicts, strict=True)
    ]
    print(f"{verdicts[0].machine.get('device')}: {sum(results)} of {len(results)} meet the expectations")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
