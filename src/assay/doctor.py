"""`assay doctor`: what this machine can do, found by trying where that is possible."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from assay.building.builder import Builder
from assay.building.cache import default_cache_dir, is_writable
from assay.building.compilers import as_cuda_home
from assay.building.toolchain import Toolchain
from assay.compiler_baseline import Baseline
from assay.context import Progress, RunContext
from assay.errors import MachineError
from assay.judging.api import judge_job
from assay.judging.coordinator.aarch64 import measure_compilers
from assay.judging.coordinator.build_service import builder_for
from assay.judging.coordinator.devices import Devices
from assay.judging.fork_server import fork_server
from assay.judging.job import Job
from assay.judging.language_trials import lacks, trial_jobs
from assay.judging.options import Options, TargetName
from assay.languages import all_languages
from assay.problem import Source
from assay.sandbox.policy import EXPECTED_LAYERS, LAYERS
from assay.targets import EMULATED
from assay.targets.aarch64.cores import DEFAULT_CORE
from assay.targets.aarch64.tools import ADVICE, Tools
from assay.text import encodable
from assay.verdict import Part, Versioned

_TRIAL_PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return 2 * x
def get_inputs():
    return [torch.rand(256, 256)]
def get_init_inputs():
    return []
"""
_TRIAL_FUNCTION = Source(name="trial.c", text="int kernel(short x) { return 3 * x; }")
_TORCH_TARGETS: tuple[TargetName, ...] = ("cpu", "cuda")
_NAMESPACE_ADVICE = "Allow unprivileged user namespaces, or give the container CAP_SYS_ADMIN."
_LAYER_ADVICE = {
    "landlock": "It needs Linux 5.13 with Landlock enabled.",
    "seccomp": "It needs x86-64 or AArch64 Linux.",
}


class Finding(Part):
    id: str
    state: Literal["ok", "limited", "missing"]
    found: str
    advice: str = ""


class Diagnosis(Versioned):
    targets: tuple[str, ...]
    """Those on which a trial verdict succeeded."""
    findings: tuple[Finding, ...]


def diagnose(
    *, prepare: bool = False, try_languages: bool = False, progress: Progress = lambda _: None
) -> Diagnosis:
    cache_dir, toolchain = default_cache_dir(), Toolchain.discover()
    fork_server(cache_dir).start()
    devices = Devices.choose("cuda", toolchain)
    gpu, unsupported_reason = devices.first_gpu, devices.unsupported_reason
    builder = builder_for(cache_dir, devices.architecture)
    with_cuda = gpu is not None and toolchain.nvcc is not None
    if prepare and toolchain.cxx:
        importer = fork_server(cache_dir).spawn(
            "assay.judging.fork_server:compile_optional_imports", [], policy=None
        )
        builder.prepare(cuda=with_cuda, progress=progress)
        importer.end(grace_s=600)
    findings = [*_tools(toolchain), *_cache(cache_dir, builder, with_cuda)]
    targets, layers = list[str](), set[str]()
    for target in _TORCH_TARGETS:
        progress(f"Trying the {target} target")
        if target == "cuda" and unsupported_reason:
            advice = "It needs an NVIDIA GPU with its driver, and a CUDA build of torch."
            findings.append(Finding(id="cuda", state="missing", found=unsupported_reason, advice=advice))
            continue
        finding, in_force = _trial(target)
        findings.append(finding)
        layers.update(in_force)
        targets += [target] if finding.state != "missing" else []
    languages = list(_languages("cuda" if "cuda" in targets else "cpu", try_languages, progress))
    progress(f"Trying the {EMULATED} target")
    findings.append(finding := _aarch64_trial())
    targets += [EMULATED] if finding.state != "missing" else []
    findings += languages
    return Diagnosis(targets=tuple(targets), findings=(*findings, *(_isolation(layers) if layers else ())))


def _tools(toolchain: Toolchain) -> Iterator[Finding]:
    for name, version in toolchain.describe().items():
        if version != "not found":
            yield Finding(id=name, state="ok", found=version)
    for name, lack in (
        ("C++ builds", toolchain.lacks(cuda=False)),
        ("CUDA builds", toolchain.lacks(cuda=True)),
    ):
        if lack:
            yield Finding(id=name, state="missing", found=lack)
    if (named := os.environ.get("CUDA_HOME")) and not as_cuda_home(Path(named)):
        found = encodable(f"{named} is passed over, for lack of bin/nvcc or cuda_runtime.h")
        advice = "Name a whole CUDA toolkit, or a conda environment with the package cuda-nvcc."
        yield Finding(id="CUDA_HOME", state="limited", found=found, advice=advice)


def _languages(target: str, with_trials: bool, progress: Progress) -> Iterator[Finding]:
    for name, language in all_languages().items():
        lacking, jobs = lacks(language), trial_jobs(language, target) if with_trials else []
        for job in jobs if not lacking else ():
            progress(f"Trying {language.title}")
            if not (verdict := judge_job(job)).accepted:
                lacking = verdict.reason.removesuffix(f" {language.remedy}")
                break
        if lacking:
            yield Finding(id=name, state="missing", found=lacking, advice=language.remedy)
        elif target != "cuda" and not language.runs_on_cpu:
            yield Finding(id=name, state="limited", found=f"{language.title}, with no GPU to run kernels on")
        else:
            yield Finding(id=name, state="ok", found=f"{language.title}, {'works' if jobs else 'not tried'}")


def _cache(cache_dir: Path, builder: Builder, with_cuda: bool) -> Iterator[Finding]:
    if is_writable(cache_dir):
        yield Finding(id="cache", state="ok", found=str(cache_dir))
    else:
        advice = "Builds are lost when Assay exits. Set ASSAY_CACHE_DIR to a writable folder."
        yield Finding(id="cache", state="limited", found=f"{cache_dir} cannot be written", advice=advice)
    if builder.toolchain.cxx and builder.is_prepared(cuda=with_cuda):
        yield Finding(id="bridge", state="ok", found="built")
    else:
        advice = "The first extension builds it, or `assay doctor --prepare` does."
        yield Finding(id="bridge", state="limited", found="not built yet", advice=advice)


def _trial(target: TargetName) -> tuple[Finding, list[str]]:
    """With the layers of isolation that were in force."""
    verdict = judge_job(
        Job.from_text(_TRIAL_PROBLEM, "ModelNew = Model", Options(target=target, time_budget=0))
    )
    layers = [layer.id for layer in verdict.isolation]
    if not verdict.speedup:
        return Finding(id=target, state="missing", found=verdict.reason), layers
    found = f"{verdict.machine['device']}, by {verdict.speedup.clock} time"
    doubts = " ".join(note.message for note in verdict.warnings if note.id.startswith(("gpu-", "no-device")))
    return Finding(id=target, state="limited" if doubts else "ok", found=found, advice=doubts), layers


def _aarch64_trial() -> Finding:
    try:
        tools = Tools.find()
    except MachineError as error:
        return Finding(
            id=EMULATED, state="missing", found=str(error).removesuffix(f" {ADVICE}"), advice=ADVICE
        )
    result = measure_compilers(_TRIAL_FUNCTION, DEFAULT_CORE, tools, RunContext())
    if not isinstance(result, Baseline):
        return Finding(id=EMULATED, state="missing", found=result.outcome.reason, advice=ADVICE)
    found = ", ".join(f"{name} {version}" for name, version in result.tools.items())
    doubts = " ".join(note.message for note in result.warnings)
    return Finding(
        id=EMULATED, state="limited" if doubts else "ok", found=f"modelled, with {found}", advice=doubts
    )


def _isolation(in_force: set[str]) -> Iterator[Finding]:
    for layer, meaning in LAYERS.items():
        if layer in in_force:
            yield Finding(id=layer, state="ok", found=meaning)
        elif layer in EXPECTED_LAYERS:
            yield Finding(
                id=layer,
                state="missing",
                found="not available",
                advice=_LAYER_ADVICE.get(layer, _NAMESPACE_ADVICE),
            )
