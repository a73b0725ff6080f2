"""Holds Assay's times for entries of GPU MODE's trimul contest against other clocks. Needs a GPU.

FOLDER has a copy of gpu-mode/reference-kernels, and the submissions in entries/. Each figure is the
geometric mean over the task's benchmarks, in ms. The contest's clock is a pair of events around a call.
"""

import argparse
import functools
import multiprocessing
import runpy
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier, Lock

import yaml
from lib import corpora

import assay


def own_clocks_ns(entry: corpora.Entry, warm: Barrier, alone: Lock) -> list[float]:
    """By events and by CUPTI. Entries set torch's flags, so each has a process of its own."""
    import torch
    from lib import clocks

    sys.path.insert(0, str(entry.problem))
    try:
        draw = runpy.run_path(str(entry.problem / "reference.py"))["generate_input"]
        kernel = runpy.run_path(str(entry.candidate))["custom_kernel"]
        cases = yaml.safe_load((entry.problem / "task.yml").read_text())["benchmarks"]
        with torch.device("cuda"):
            calls = [functools.partial(kernel, draw(**case)) for case in cases]
        for call in calls:
            call()
        torch.cuda.synchronize()
    finally:
        warm.wait()
    with alone:
        return [statistics.geometric_mean(map(clock, calls)) for clock in (clocks.events_ns, clocks.cupti_ns)]


def print_own_clocks(entries: list[corpora.Entry]) -> None:
    spawning = multiprocessing.get_context("spawn")
    with spawning.Manager() as manager, ProcessPoolExecutor(len(entries), spawning) as pool:
        measure = functools.partial(own_clocks_ns, warm=manager.Barrier(len(entries)), alone=manager.Lock())
        for entry, (events_ns, cupti_ns) in zip(entries, pool.map(measure, entries), strict=True):
            print(f"{entry.name:14} CUPTI {cupti_ns / 1e6:.3f}, the contest's clock {events_ns / 1e6:.3f}")


def print_verdict(entry: corpora.Entry) -> None:
    verdict = assay.judge(entry.problem, entry.candidate, target="cuda", workloads=["benchmark*"])
    if not verdict.accepted:
        sys.exit(f"{entry.name}: {verdict.status}: {verdict.reason}")
    timings = [each.timing.candidate for each in verdict.workloads if each.timing]
    device_ms = statistics.geometric_mean(each.scored_ns for each in timings) / 1e6
    call_ms = statistics.geometric_mean(each.call_ns for each in timings) / 1e6
    print(f"{entry.name:14} Assay {device_ms:.3f}, a call {call_ms:.3f}, on {verdict.machine['device']}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder.resolve()
    entries = list(corpora.trimul(folder, "cuda", folder))
    if not entries:
        parser.error(f"{folder / 'entries'} holds no submission")
    print_own_clocks(entries)
    for entry in entries:
        print_verdict(entry)
    return 0


if __name__ == "__main__":
    sys.exit(main())
