"""`assay.judge`: checks the options, reads the files, and puts the verdict together."""

import hashlib
import math
import os
import platform
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from assay.building.cache import default_cache_dir
from assay.building.toolchain import Toolchain
from assay.errors import UsageError
from assay.formats import read_files
from assay.judging.attempt import Case
from assay.judging.coordinator import Ruling, rule_on
from assay.judging.orders import DEFAULT_TIME_BUDGET_S, Baseline, Options
from assay.judging.secret import new_seed_text, secret_from
from assay.judging.server import fork_server
from assay.problem import Precision, Problem, Source
from assay.sandbox import commands
from assay.sandbox.policy import EXPECTED_LAYERS, LAYERS
from assay.targets import TARGETS, gpus
from assay.timing.scoring import geometric_mean
from assay.verdict import Build, Note, Rules, Status, Verdict


def judge(
    problem: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    *,
    target: Literal["auto", "cpu", "cuda"] = "auto",
    rules: Rules = "strict",
    precision: Precision = "fp32",
    constants: Mapping[str, object] | None = None,
    baseline: Baseline = "eager",
    backward: bool = False,
    allow: Sequence[Literal["tf32"]] = (),
    rtol: float | None = None,
    atol: float | None = None,
    require_own_kernels: float | None = None,
    sanitize: bool = False,
    timeout: float | None = None,
    time_budget: float = DEFAULT_TIME_BUDGET_S,
    seed: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Verdict:
    """Judge the candidate file against the problem file. docs/judge.md describes each option.

    Raises UsageError for a wrong option or an unreadable file. Every other failure is a verdict.
    """
    start = time.monotonic()
    literals = {name: repr(value) for name, value in (constants or {}).items()}
    settings: dict[str, Any] = {
        **{"target": target, "rules": rules, "precision": precision, "set": literals, "baseline": baseline},
        **{
            "backward": backward,
            "allow": [allow] if isinstance(allow, str) else list(allow),
            "rtol": rtol,
            "atol": atol,
        },
        **{"require_own_kernels": require_own_kernels, "sanitize": sanitize},
        **{"timeout": timeout, "time_budget": time_budget},
    }
    _check(settings)
    cache_dir = default_cache_dir()
    stated, source = read_files(Path(problem), Path(candidate), precision=precision, constants=literals)
    fork_server(cache_dir).start()
    commands.warm_up()
    if backward:
        both = [
            each.model_copy(update={"id": "backward", "backward": True}) for each in stated.workloads[-1:]
        ]
        stated = stated.model_copy(update={"workloads": (*stated.workloads, *both)})
    toolchain = Toolchain.discover()
    settings["target"], gpu, obstacle = choose_device(target, toolchain)
    options = Options(
        **{
            name: settings[name]
            for name in ("target", "rules", "baseline", "rtol", "atol", "require_own_kernels", "sanitize")
        },
        timeout_s=timeout,
        time_budget_s=time_budget,
        allow_tf32="tf32" in settings["allow"],
    )
    seed = new_seed_text() if seed is None else str(seed)
    case = Case(stated, source, options, secret_from(seed), gpu, cache_dir)
    ruling = rule_on(case, progress or (lambda _: None), obstacle=obstacle)
    facts = {
        "seed": seed,
        "hashes": _hashes(stated, source),
        "replay": _replay_command(os.fspath(problem), os.fspath(candidate), settings, seed),
    }
    return _verdict(ruling, settings, facts, toolchain, time.monotonic() - start)


def _check(settings: Mapping[str, Any]) -> None:
    choices = {
        "target": ("auto", *TARGETS),
        "rules": get_args(Rules),
        "precision": get_args(Precision),
        "baseline": get_args(Baseline),
    }
    for name, allowed in choices.items():
        if settings[name] not in allowed:
            raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {settings[name]!r}.")
    if unknown := set(settings["allow"]) - {"tf32"}:
        raise UsageError(f"Only tf32 can be allowed, not {unknown.pop()!r}.")
    ranges = {
        "timeout": (1e-3, 1e7),
        "time_budget": (0, 1e5),
        "rtol": (0, math.inf),
        "atol": (0, math.inf),
        "require_own_kernels": (0, 1),
    }
    for name, (least, most) in ranges.items():
        value = settings[name]
        if value is not None and not (
            isinstance(value, int | float) and least <= value <= most and math.isfinite(value)
        ):
            raise UsageError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
    only_strict = ("backward", "allow", "rtol", "atol", "require_own_kernels", "sanitize")
    for name in only_strict if settings["rules"] == "source" else ():
        if settings[name] is not None and settings[name] is not False and settings[name] != []:
            raise UsageError(f"{name} belongs to the strict rules. The source's rules are what they are.")


def choose_device(target: str, toolchain: Toolchain) -> tuple[str, gpus.Gpu | None, str]:
    """The target, its GPU, and what stands in the way of using it."""
    found = [] if target == "cpu" else gpus.visible_gpus()
    if target == "cpu" or (target == "auto" and not (found and toolchain.torch_cuda)):
        return "cpu", None, ""
    if not found:
        return "cuda", None, "This machine has no NVIDIA GPU."
    if not toolchain.torch_cuda:
        return "cuda", None, f"torch {toolchain.torch_version} was built without CUDA."
    usable = [gpu for gpu in found if gpu.shareable]
    if not usable:
        return "cuda", None, "The GPU's compute mode allows one process, and Assay needs three."
    return "cuda", usable[0], ""


def _hashes(problem: Problem, candidate: Source) -> dict[str, str]:
    """Of the text as read, so a byte order mark or other line ends change nothing."""
    texts = {"problem": problem.source.text, "candidate": candidate.text, **candidate.companions}
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def _replay_command(problem: str, candidate: str, settings: Mapping[str, Any], seed: str) -> str:
    usual = {
        "rules": "strict",
        "precision": "fp32",
        "baseline": "eager",
        "time_budget": DEFAULT_TIME_BUDGET_S,
    }
    words = [
        "assay",
        "judge",
        *(f"./{path}" if path.startswith("-") else path for path in (problem, candidate)),
    ]
    for name, value in {**settings, "seed": seed}.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            value = [f"{key}={literal}" for key, literal in value.items()]
        if value is True:
            words.append(flag)
        elif value is not None and value is not False and value != usual.get(name):
            words += [
                word for each in (value if isinstance(value, list) else [value]) for word in (flag, str(each))
            ]
    return shlex.join(words).encode(errors="replace").decode()


def _verdict(
    ruling: Ruling, settings: dict[str, Any], facts: Mapping[str, Any], toolchain: Toolchain, seconds: float
) -> Verdict:
    outcome, layers = ruling.result.outcome, ruling.result.layers
    workloads = outcome.workloads
    if outcome.status is not Status.ACCEPTED:  # a time must not be read as a result
        workloads = tuple(
            workload.model_copy(update={"speedup": None, "timing": None}) for workload in workloads
        )
    speedups = [workload.speedup for workload in workloads if workload.speedup]
    warnings = [*outcome.warnings, *ruling.warnings]
    if missing := [layer for layer in EXPECTED_LAYERS if layers and layer not in layers]:
        warnings.append(Note(id="weak-isolation", message=f"This host cannot provide: {', '.join(missing)}."))
    builds = {(report.name, report.key): report for report in reversed(ruling.builds)}
    return Verdict(
        **facts,
        status=outcome.status,
        reason=outcome.reason,
        passes_source_rules=outcome.passes_source_rules,
        speedup=geometric_mean(speedups) if speedups else None,
        target=settings["target"],
        rules=settings["rules"],
        options={name: value for name, value in settings.items() if name not in ("target", "rules")},
        evidence=outcome.evidence,
        detail=outcome.detail,
        log=ruling.result.log,
        workloads=workloads,
        own_kernels=outcome.own_kernels,
        builds=tuple(
            Build(id=report.name, **report.model_dump(include=set(Build.model_fields)))
            for report in reversed(builds.values())
        ),
        warnings=tuple(warnings),
        isolation=tuple(Note(id=layer, message=LAYERS[layer]) for layer in layers),
        machine={**outcome.machine, "torch": toolchain.torch_version, "python": platform.python_version()},
        seconds={**outcome.seconds, "build": round(ruling.build_seconds, 4), "total": round(seconds, 4)},
    )
