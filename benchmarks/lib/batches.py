"""Times one `assay run` from a cold command, and the usual way to reach the same verdicts."""

import argparse
import json
import shutil
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from lib.steps import BENCHMARKS, CORES, fresh_cache, kept, python, start_server

Pair = tuple[Path, Path]
"""A problem and a candidate."""


def run(
    step: str, jobs: Path | list, options: argparse.Namespace, *flags: object, over_http: bool = False
) -> tuple[dict, list[dict]]:
    folder = options.folder / step
    cache = fresh_cache(folder, options.folder / "prepared")
    if isinstance(jobs, list):
        lines = (json.dumps({"problem": str(problem), "candidate": str(path)}) for problem, path in jobs)
        (folder / "jobs.jsonl").write_text("\n".join(lines))
        jobs = folder / "jobs.jsonl"
    machine = ("--target", "cuda", *(("--workers", options.workers) if options.workers else ()))
    command, start = ("-m", "assay", "run", jobs, "--out", folder, *flags), time.monotonic()
    with ExitStack() as stack:
        if over_http:
            server, url = start_server(folder, *machine, ASSAY_CACHE_DIR=str(cache))
            stack.enter_context(server)
            stack.callback(server.terminate)
            machine = ("--server", url)
        python(*command, *machine, ASSAY_CACHE_DIR=str(cache))
        seconds = time.monotonic() - start
    verdicts = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    stages = Counter()
    for verdict in verdicts:
        stages.update(verdict["seconds"])
    figures = {
        "device": next(
            verdict["machine"]["device"] for verdict in verdicts if "device" in verdict["machine"]
        ),
        "verdicts": len(verdicts),
        "seconds": round(seconds, 1),
        "a minute": round(60 * len(verdicts) / seconds, 1),
        "statuses": Counter(verdict["status"] for verdict in verdicts),
        "with a second attempt": sum(verdict["attempts"] > 1 for verdict in verdicts),
        "builds": Counter(build["route"] for verdict in verdicts for build in verdict["builds"]),
        "mean seconds in each stage": {
            name: round(total / len(verdicts), 2) for name, total in stages.items()
        },
    }
    return figures, verdicts


def stock_rate(pairs: Sequence[Pair], options: argparse.Namespace) -> dict:
    """They are built on all cores, and the first few of them are judged."""
    folder = options.folder / "baseline"

    def stock(pair: Pair, *flags: str) -> float:
        return python(
            BENCHMARKS / "stock_evaluator.py",
            *pair,
            *flags,
            TORCH_EXTENSIONS_DIR=str(folder / str(pairs.index(pair))),
        )

    def build_all() -> float:
        """Not the wall time: in a long batch, no core would wait for the slowest build."""
        shutil.rmtree(folder, ignore_errors=True)
        with ThreadPoolExecutor(CORES) as pool:
            return statistics.fmean(pool.map(lambda pair: stock(pair, "--build-only"), pairs)) / CORES

    build_s = kept(options.folder, "stock builds", build_all)
    judging_s = statistics.fmean(
        kept(options.folder, f"stock verdict {number}", partial(stock, pair))
        for number, pair in enumerate(pairs[: options.baseline_verdicts])
    )
    return {
        "built": len(pairs),
        "seconds a build, on all cores": round(build_s, 2),
        "judged": options.baseline_verdicts,
        "seconds a verdict": round(judging_s, 2),
        "a minute": round(60 / (build_s + judging_s), 2),
    }
