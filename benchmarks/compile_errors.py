"""How soon a source that does not compile gets its verdict, and whether torch's real headers agree.

Each step's figures are kept in FOLDER, and the same command goes on with the steps that are missing.
The exit status is 1 if any sample is listed as disagreeing. Read those: one may catch its build's error.

  find      raw samples of technoabsurdist/KernelBench that do not build with the shim headers
  real      builds those with the real headers. It needs a CUDA build of torch, but no GPU
  verdicts  judges those that they refuse, one at a time from a running process, and builds the others
"""

import argparse
import itertools
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lib.raw_runs import CUDA_RUNS, sample_pairs
from lib.solution_builds import TIMEOUT_S, build_solution, requests_of
from lib.steps import CORES, fresh_cache, read_figures, take_steps

import assay
from assay.building.builder import Builder


def is_refused(path: Path, builder: Builder) -> bool:
    return any(built.report.status == "compile_error" for _, built in build_solution(path, builder).builds)


def find(options: argparse.Namespace) -> dict:
    builder = Builder(options.folder / "builds", cuda_arch=options.arch, only="light")
    paths = (path for _, path in sample_pairs(options.checkout, CUDA_RUNS, None, options.seed))
    refused = itertools.islice((path for path in paths if is_refused(path, builder)), options.count)
    return {"samples": [str(path.relative_to(options.checkout)) for path in refused]}


def real(options: argparse.Namespace) -> dict:
    builder = Builder(options.folder / "builds", cuda_arch=options.arch, only="full")
    names = read_figures(options.folder)["find"]["samples"]

    def refuses(name: str) -> bool:
        """The CUDA file alone first, since it holds most errors."""
        path = options.checkout / name
        alone = (each.model_copy(update={"units": each.units[-1:]}) for each in requests_of(path))
        statuses = (builder.build(each, timeout_s=TIMEOUT_S).report.status for each in alone)
        return "compile_error" in statuses or is_refused(path, builder)

    with ThreadPoolExecutor(CORES) as pool:
        refusals = list(pool.map(refuses, names))
    return {"built": [name for name, refused in zip(names, refusals, strict=True) if not refused]}


def verdicts(options: argparse.Namespace) -> dict:
    cache, figures = (
        fresh_cache(options.folder / "verdicts", options.folder / "prepared"),
        read_figures(options.folder),
    )
    os.environ["ASSAY_CACHE_DIR"] = str(cache)
    problems = {path: problem for problem, path in sample_pairs(options.checkout, CUDA_RUNS, None, 0)}
    right, builder = figures["real"]["built"], Builder(cache, cuda_arch=options.arch)
    disagreeing, seconds = [name for name in right if is_refused(options.checkout / name, builder)], []
    with assay.Judge(target=options.target) as judge:
        for name in (name for name in figures["find"]["samples"] if name not in right):
            path, start = options.checkout / name, time.monotonic()
            (verdict,) = judge.batch([(problems[path].read_text(), path.read_text())])
            seconds.append(time.monotonic() - start)
            disagreeing += [name] * (verdict.status != "compile_error")
    return {
        "device": verdict.machine.get("device"),
        "built by the real headers": len(right),
        "refused by them": len(seconds),
        "seconds of those verdicts, quartiles": [round(each, 2) for each in statistics.quantiles(seconds)],
        "over 10 s": sum(each > 10 for each in seconds),
        "disagreeing": disagreeing,
    }


STEPS = {step.__name__: step for step in (find, real, verdicts)}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("checkout", "folder"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--count", type=int, default=110)
    parser.add_argument("--seed", type=int, default=0, help="of the order in which samples are tried")
    parser.add_argument("--arch", default="9.0", help="the GPU's compute capability")
    parser.add_argument("--target", default="auto")
    figures = take_steps(STEPS, parser.parse_args())
    return int(bool(figures.get("verdicts", {}).get("disagreeing")))


if __name__ == "__main__":
    sys.exit(main())
