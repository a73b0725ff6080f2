"""The options of a verdict: as callers give them, and checked."""

import math
import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack, get_args

from assay.errors import UsageError
from assay.judging.orders import DEFAULT_TIME_BUDGET_S, Baseline, Options
from assay.problem import Precision, Record
from assay.targets import EMULATED, TARGETS
from assay.targets.aarch64.cores import core_named
from assay.text import encodable
from assay.verdict import Rules

_RANGES = {
    "timeout": (1e-3, 1e7),
    "time_budget": (0, 1e5),
    "rtol": (0, math.inf),
    "atol": (0, math.inf),
    "require_own_kernels": (0, 1),
}
_BASELINES: dict[str, Baseline] = {"eager": "eager", "compile": "compile"}
_FLAGS = {"constants": "set", "workloads": "workload"}
_ONLY_STRICT = ("backward", "allow", "rtol", "atol", "require_own_kernels", "sanitize", "suite")
_NOT_EMULATED = ("rules", "baseline", "allow", "require_own_kernels", "sanitize", "suite")


class Choices(TypedDict, total=False):
    """The keyword arguments that every way of judging takes. docs/judge.md describes each."""

    target: Literal["auto", "cpu", "cuda", "aarch64"]
    cpu: str | None
    rules: Rules
    precision: Precision
    constants: Mapping[str, object] | None
    workloads: Sequence[str]
    baseline: str | os.PathLike[str]
    backward: bool
    allow: Sequence[Literal["tf32"]]
    rtol: float | None
    atol: float | None
    require_own_kernels: float | None
    sanitize: bool
    suite: str | os.PathLike[str] | None
    timeout: float | None
    time_budget: float


class Settings(Record):
    target: str = "auto"
    cpu: str | None = None
    rules: Rules = "strict"
    precision: Precision = "fp32"
    constants: dict[str, str] = {}
    """Python literals."""
    workloads: list[str] = []
    baseline: str = "eager"
    """One of `_BASELINES`, or a sealed folder."""
    backward: bool = False
    allow: list[str] = []
    rtol: float | None = None
    atol: float | None = None
    require_own_kernels: float | None = None
    sanitize: bool = False
    suite: str | None = None
    timeout: float | None = None
    time_budget: float = DEFAULT_TIME_BUDGET_S

    @classmethod
    def of(cls, **choices: Unpack[Choices]) -> Self:
        """Raises UsageError for a wrong one."""
        if unknown := choices.keys() - cls.model_fields.keys():
            raise UsageError(f"There is no option named {min(unknown)}.")
        values = {
            **cls().model_dump(),
            **choices,
            "constants": {name: repr(value) for name, value in (choices.get("constants") or {}).items()},
            **{name: _texts(name, choices.get(name, ())) for name in ("allow", "workloads")},
            "baseline": encodable(str(choices.get("baseline", "eager"))),
            "suite": encodable(str(suite)) if (suite := choices.get("suite")) else None,
            "cpu": None if (cpu := choices.get("cpu")) is None else core_named(cpu).name,
            **{name: bool(choices.get(name)) for name in ("backward", "sanitize")},
        }
        _check(values)
        return cls(**values)

    @property
    def sealed_baseline(self) -> Path | None:
        return None if self.baseline in _BASELINES else Path(self.baseline)

    def check_fit(self, problem: str, *, is_emulated: bool) -> None:
        """Raises UsageError for an option that this kind of problem has no use for."""
        if not is_emulated and self.target == EMULATED:
            raise UsageError(f"The {EMULATED} target takes C functions, and {problem} is none.")
        usual = Settings()
        for name in _NOT_EMULATED if is_emulated else ():
            if getattr(self, name) != getattr(usual, name):
                raise UsageError(f"A C problem cannot be judged with this --{name.replace('_', '-')}.")

    def options(self) -> Options:
        """What the referee needs. The target must have been chosen."""
        return Options(
            **self.model_dump(include=set(Options.model_fields) - {"baseline"}),
            baseline=_BASELINES.get(self.baseline, "sealed"),
            timeout_s=self.timeout,
            time_budget_s=self.time_budget,
            allow_tf32="tf32" in self.allow,
        )

    def by_flag(self) -> dict[str, Any]:
        """Under the names that the command line and the verdict give them."""
        return {_FLAGS.get(name, name): value for name, value in self.model_dump().items()}

    def as_in_verdict(self) -> dict[str, Any]:
        """The target and the rules have keys of their own there."""
        return {name: value for name, value in self.by_flag().items() if name not in ("target", "rules")}

    def command(self, problem: str, candidate: str, seed: str) -> str:
        """The command that gives a verdict again."""
        usual = Settings().by_flag()
        words = ["assay", "judge"]
        words += [f"./{path}" if path.startswith("-") else path for path in (problem, candidate)]
        for name, value in {**self.by_flag(), "seed": seed}.items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, dict):
                value = [f"{key}={literal}" for key, literal in value.items()]
            if value is True:
                words.append(flag)
            elif value != usual.get(name):
                for each in value if isinstance(value, list) else [value]:
                    words += [flag, str(each)]
        return shlex.join(words).encode(errors="replace").decode()


def _texts(name: str, given: Any) -> list[str]:
    values = [given] if isinstance(given, str) else given
    if not (isinstance(values, Collection) and all(isinstance(value, str) for value in values)):
        raise UsageError(f"{name} must be a list of texts, not {given!r}.")
    return list(map(encodable, values))


def _check(values: Mapping[str, Any]) -> None:
    choices = {
        "target": ("auto", *TARGETS, EMULATED),
        "rules": get_args(Rules),
        "precision": get_args(Precision),
    }
    for name, allowed in choices.items():
        if values[name] not in allowed:
            raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {values[name]!r}.")
    if values["baseline"] not in _BASELINES and not os.path.isdir(values["baseline"]):  # noqa: PTH112
        raise UsageError(f"baseline must be eager, compile or a sealed folder, not {values['baseline']!r}.")
    if unknown := set(values["allow"]) - {"tf32"}:
        raise UsageError(f"Only tf32 can be allowed, not {unknown.pop()!r}.")
    for name, (least, most) in _RANGES.items():
        value = values[name]
        if value is None and name != "time_budget":
            continue
        if not (isinstance(value, int | float) and least <= value <= most and math.isfinite(value)):
            raise UsageError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
    for name in _ONLY_STRICT if values["rules"] == "source" else ():
        if values[name] is not None and values[name] is not False and values[name] != []:
            raise UsageError(f"{name} belongs to the strict rules. The source's rules are what they are.")
