"""How many solutions take the light route, how fast they build, and whether the real headers agree.

    python benchmarks/light_route.py ASSETS [--sample N --seed S] [--differential [--builds-only]]

ASSETS is docs/assets of ScalingIntelligence/KernelBenchLeaderboard. To build a solution, it is parsed and
not run, and no GPU is needed. To compare results, it is run in a subprocess, with no sandbox.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from lib.leaderboard_files import sample_pairs
from lib.machine_code import SAME, SAME_BUT_FOR_SLOTS, compare_kernels, read_kernels
from lib.solution_builds import Solution, build_solution
from lib.solution_trials import SAME_BITS, SAME_SPREAD, compare_results

from assay.building.builder import Builder
from assay.building.cache import sha256_text

CORES = len(os.sched_getaffinity(0))
NOT_RUN = "not run"
AGREEING_RESULTS = (SAME_BITS, SAME_SPREAD)


@dataclass(frozen=True)
class Comparison:
    code: str
    kernel_count: int = 0
    results: str = NOT_RUN
    detail: str = ""

    @property
    def is_fault(self) -> bool:
        """A solution that fails with the real headers too says nothing against the light route."""
        return self.code not in (SAME, SAME_BUT_FOR_SLOTS) or self.results.startswith(("DIFFERS", "FAILS"))


def build_all(label: str, paths: Sequence[Path], builder: Builder, jobs: int) -> list[Solution]:
    started, solutions = time.monotonic(), []
    with ThreadPoolExecutor(jobs) as pool:
        for solution in pool.map(lambda path: build_solution(path, builder), paths):
            solutions.append(solution)
            if solution.unsupported_reason:
                print(f"{solution.path.name}: {solution.unsupported_reason[:400]}")
    minutes = (time.monotonic() - started) / 60
    reports = [built.report for solution in solutions for _, built in solution.builds]
    seconds = sorted(report.seconds for report in reports if report.status == "built" and not report.cached)
    done = sum(not solution.unsupported_reason for solution in solutions)
    print(f"{label}: {done} of {len(solutions)} solutions built ({done / len(solutions):.1%})")
    if seconds:
        print(
            f"  {len(seconds)} new builds, {jobs} at a time on {CORES} cores: "
            f"median {statistics.median(seconds):.2f} s, 90% {seconds[int(0.9 * len(seconds))]:.2f} s, "
            f"{len(seconds) / minutes / CORES:.1f} per core-minute"
        )
    return solutions


def compare_code(light: Solution, real: Solution) -> Comparison:
    def kernels_of(solution: Solution) -> dict:
        return {
            f"{request.name}: {name}": code
            for request, built in solution.builds
            if request.with_cuda
            for name, code in read_kernels(built.libraries[-1][1]).items()
        }

    try:
        ours, theirs = kernels_of(light), kernels_of(real)
    except OSError as error:
        return Comparison("NOT READ", detail=str(error))
    outcome, detail = compare_kernels(ours, theirs)
    return Comparison(outcome, len(theirs), detail=detail)


def remembered_results(
    problem: Path, light: Solution, real: Solution, device: str, folder: Path
) -> tuple[str, str]:
    """Only agreement is kept, so that the same command tries the others again."""
    keys = [built.report.key for side in (light, real) for _, built in side.builds]
    file = folder / sha256_text(json.dumps([problem.read_text(), light.path.read_text(), device, keys]))
    if file.exists():
        return tuple(json.loads(file.read_text()))
    results = compare_results(problem, light, real, device)
    if results[0] in AGREEING_RESULTS:
        folder.mkdir(exist_ok=True)
        file.with_suffix(".new").write_text(json.dumps(results))
        file.with_suffix(".new").rename(file)
    return results


def run_differential(
    problems: dict[Path, Path], lights: list[Solution], cache: Path, options: argparse.Namespace
) -> list[Comparison]:
    def compare(light: Solution, real: Solution) -> Comparison:
        problem = problems[light.path]
        row = Comparison("NOT BUILT") if real.unsupported_reason else compare_code(light, real)
        if not (real.unsupported_reason or options.builds_only):
            results, detail = remembered_results(problem, light, real, options.device, cache / "results")
            row = replace(row, results=results, detail=f"{row.detail} {detail}")
        detail = " ".join(row.detail.split())[:300]
        sys.stdout.write(f"{problem.stem} {light.path.stem[:8]}: code {row.code}; {row.results}. {detail}\n")
        return row

    builder = Builder(cache, cuda_arch=options.arch, only="full")
    reals = build_all("Real headers", [light.path for light in lights], builder, options.jobs)
    with ThreadPoolExecutor(options.jobs) as pool:
        return list(pool.map(compare, lights, reals))


def print_summary(rows: Sequence[Comparison]) -> None:
    print(f"\n{'solutions':>9}  {'kernels':>7}  {'machine code':31}  results")
    for (code, results), count in Counter((row.code, row.results) for row in rows).most_common():
        kernels = sum(row.kernel_count for row in rows if (row.code, row.results) == (code, results))
        print(f"{count:9}  {kernels:7}  {code:31}  {results}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("assets", type=Path)
    parser.add_argument("--sample", type=int, help="use this many solutions, drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="of the random sample")
    parser.add_argument("--jobs", type=int, default=CORES, help="solutions at a time (default: one a core)")
    parser.add_argument("--arch", default="9.0", help="the GPU's compute capability")
    parser.add_argument(
        "--differential",
        action="store_true",
        help="also build with the real headers, and compare machine code and results",
    )
    parser.add_argument("--builds-only", action="store_true", help="leave out the results, which need a GPU")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--cache", type=Path, help="keep builds and results here, so that a run resumes")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    everything = sorted(options.assets.glob("solutions/*.py"))
    if not everything:
        sys.exit(f"There are no Python files in {options.assets / 'solutions'}.")
    count = min(options.sample or len(everything), len(everything))
    # Only a solution that the leaderboard lists has a known problem to be run on.
    pairs = sample_pairs(options.assets, count, options.seed) if options.differential else []
    problems = {path: problem for problem, path in pairs}
    paths = list(problems) if options.differential else random.Random(options.seed).sample(everything, count)
    with tempfile.TemporaryDirectory() as fresh:
        cache = options.cache or Path(fresh)
        builder = Builder(cache, cuda_arch=options.arch, only="light")
        print(", ".join(f"{name}: {version}" for name, version in builder.toolchain.describe().items()))
        if options.differential and options.device == "cuda" and builder.toolchain.torch_cuda is None:
            sys.exit("--differential needs a CUDA build of torch, or --device cpu.")
        print(f"{len(paths)} of {len(everything)} solutions, drawn with seed {options.seed}")
        builder.prepare(cuda=True, progress=print)
        solutions = build_all("Light route", paths, builder, options.jobs)
        if not options.differential:
            return 0
        lights = [solution for solution in solutions if not solution.unsupported_reason]
        if not lights:
            sys.exit("No solution took the light route, so there is nothing to compare.")
        rows = run_differential(problems, lights, cache, options)
    print_summary(rows)
    has_evidence = options.builds_only or any(row.results in AGREEING_RESULTS for row in rows)
    return int(any(row.is_fault for row in rows) or not has_evidence)


if __name__ == "__main__":
    sys.exit(main())
