"""Samples from KernelBench run folders, as models wrote them."""

import random
from pathlib import Path

from assay.batch.kernelbench_folder import read_run_folder

CUDA_RUNS, TRITON_RUNS = "*_run", "*_backend_triton_*"


def sample_pairs(checkout: Path, runs: str, count: int | None, seed: int) -> list[tuple[Path, Path]]:
    """Each is a problem of the checkout, and a sample from one of its folders under runs/ that match."""
    plans = [read_run_folder(folder, checkout) for folder in checkout.glob(f"runs/{runs}")]
    jobs = sorted((job for plan in plans for job in plan.jobs), key=lambda job: job.candidate_path)
    return [
        (job.problem_path, job.candidate_path) for job in random.Random(seed).sample(jobs, count or len(jobs))
    ]
