"""Runs two builds of a solution on the same weights and inputs, each in a process of its own."""

import math
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from assay.building import intercept
from assay.building.request import BuildReport, BuildRequest
from lib.solution_builds import Solution

TIMEOUT_S = 60
REPEATS = 8
SAME_BITS, SAME_SPREAD = "bit-identical", "within its own spread"
# Its children start with torch imported and CUDA untouched.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["assay.building.intercept"])


class TrialFailed(Exception):
    """The solution raised an error, crashed or hung."""


@dataclass(frozen=True)
class Trial:
    problem: Path
    solution: Solution
    device: str
    expected_file: Path
    """The first trial saves its output here, and later ones compare theirs with it."""


def compare_results(problem: Path, light: Solution, real: Solution, device: str) -> tuple[str, str]:
    """The outcome, and its details."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(problem, real, device, Path(scratch, "expected.pt"))
        try:
            is_blank = in_subprocess(save_output, trial)
        except TrialFailed as failure:
            return "fails with the real headers", str(failure)
        try:
            gap = in_subprocess(least_distance, replace(trial, solution=light))
        except TrialFailed as failure:
            return "FAILS on the light route", str(failure)
        if gap == 0:
            return "all zero on both routes" if is_blank else SAME_BITS, ""
        try:
            # Atomics add in another order on every run.
            spread = in_subprocess(greatest_distance, trial)
        except TrialFailed as failure:
            return "fails with the real headers", str(failure)
    outcome = "DIFFERS" if gap > spread else SAME_SPREAD if spread < math.inf else "too erratic to compare"
    return outcome, f"{gap:.3g} from the real headers' output, which is {spread:.3g} from itself"


def load_solution(trial: Trial) -> Callable[[], list[torch.Tensor]]:
    """A function that makes weights and inputs from one seed, and returns the solution's output."""

    def prebuilt(request: BuildRequest) -> tuple[BuildReport, list[Path]]:
        built = dict(trial.solution.builds)[request]
        folder = Path(tempfile.mkdtemp(dir=trial.expected_file.parent))
        for name, content in built.libraries:
            (folder / name).write_bytes(content)
        return built.report, [folder / name for name, _ in built.libraries]

    def on_device(values: list) -> list:
        return [value.to(trial.device) if isinstance(value, torch.Tensor) else value for value in values]

    @torch.no_grad()
    def run() -> list[torch.Tensor]:
        torch.manual_seed(0)
        model = solution["ModelNew"](*on_device(problem["get_init_inputs"]())).to(trial.device)
        output = model(*on_device(problem["get_inputs"]()))
        if trial.device == "cuda":
            torch.cuda.synchronize()
        parts = [torch.as_tensor(leaf) for leaf in tree_leaves(output) if leaf is not None]
        return [part.clone(memory_format=torch.contiguous_format) for part in parts]

    intercept.install(prebuilt, candidate_file=trial.solution.path)
    problem: dict[str, Any] = {"__name__": "problem"}
    exec(compile(trial.problem.read_bytes(), trial.problem, "exec"), problem)
    solution = dict(problem)
    exec(compile(trial.solution.path.read_bytes(), trial.solution.path, "exec"), solution)
    return run


def distance(output: list[torch.Tensor], expected: list[torch.Tensor]) -> float:
    """The largest difference between two elements. Only equal bits give zero."""
    if [(part.dtype, part.shape) for part in output] != [(part.dtype, part.shape) for part in expected]:
        return math.inf
    largest = 0.0
    for ours, theirs in zip(output, expected, strict=True):
        if not torch.equal(ours.flatten().view(torch.uint8), theirs.flatten().view(torch.uint8)):
            agree = (ours == theirs) | (ours.isnan() & theirs.isnan())
            gaps = (ours.double() - theirs.double()).abs().nan_to_num(math.inf, math.inf)
            largest = max(largest, gaps.masked_fill(agree, 0).max().item(), sys.float_info.min)
    return largest


def save_output(trial: Trial) -> bool:
    """Whether it is all zero, as after a launch that failed unnoticed."""
    output = load_solution(trial)()
    torch.save(output, trial.expected_file)
    return not any(part.any() for part in output)


def least_distance(trial: Trial) -> float:
    run, expected = load_solution(trial), torch.load(trial.expected_file)
    first = distance(run(), expected)
    return first and min(first, *(distance(run(), expected) for _ in range(REPEATS - 1)))


def greatest_distance(trial: Trial) -> float:
    run, expected = load_solution(trial), torch.load(trial.expected_file)
    return max(distance(run(), expected) for _ in range(REPEATS))


def answer(task: Callable[[Trial], float], trial: Trial, parent: Connection) -> None:
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    try:
        parent.send(task(trial))
    except Exception as error:  # noqa: BLE001 (the solution may raise anything)
        parent.send(f"{type(error).__name__}: {error}")


def in_subprocess(task: Callable[[Trial], float], trial: Trial) -> float:
    ours, theirs = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=answer, args=(task, trial, theirs))
    with ours:
        with theirs:
            process.start()
        try:
            reply = ours.recv() if ours.poll(TIMEOUT_S) else f"no answer in {TIMEOUT_S} s"
        except EOFError:
            reply = "crashed"
    process.kill()
    process.join()
    if isinstance(reply, str):
        raise TrialFailed(reply)
    return reply
