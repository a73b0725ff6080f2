"""The program that compute-sanitizer runs, in a sandbox: one call of the candidate."""

import os
import tempfile
from pathlib import Path

import torch

from assay import nesting
from assay.building import intercept
from assay.building.request import BuildReport, BuildRequest
from assay.checks.draws import Draw, InputSource
from assay.checks.probes import STOCK
from assay.formats import load_program
from assay.formats.program import DTYPES
from assay.judging import instances
from assay.judging.orders import SanitizedJob


def main() -> None:
    home = Path.cwd()
    job = SanitizedJob.model_validate_json((home / "job.json").read_bytes())
    tempfile.tempdir = tempfile.mkdtemp()  # the tools run side by side
    os.chdir(tempfile.tempdir)
    builds = dict(job.builds)

    def built_before(request: BuildRequest) -> tuple[BuildReport, list[Path]]:
        return builds[request].report, [home / name for name in builds[request].libraries]

    intercept.install(built_before, candidate_file=Path(job.candidate.name).absolute())
    device = torch.device("cuda", 0)
    program = load_program(job.problem)
    workload = job.problem.workloads[0]
    source = InputSource(
        lambda: program.draw_inputs(workload), device, DTYPES[job.problem.precision], on_device=True
    )
    tensors = [
        torch.empty_strided(each.shape, each.strides, dtype=each.element, device=device)
        for each in source.layouts
    ]
    skeleton = source.fill(Draw(STOCK, job.input_seed), tensors)
    program.load_candidate(job.candidate)
    instance = instances.construct(program, job.problem, job.recipe, device)
    with torch.no_grad():
        instance.call(nesting.put_together(skeleton, tensors), backward=False)
    torch.cuda.synchronize()
