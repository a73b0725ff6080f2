"""The options of a verdict. docs/judge.md describes each."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, StrictBool, ValidationError
from typing_extensions import Self

from assay.backports import StrEnum, TypedDict, Unpack
from assay.errors import UsageError
from assay.problem import Allowed, Precision, Record
from assay.sandbox.namespaces import WRITABLE
from assay.targets.aarch64.cores import core_named
from assay.text import encodable
from assay.verdict import Rules

DEFAULT_TIMEOUT_S = 60.0
DEFAULT_TIME_BUDGET_S = 1.0

TargetName = Literal["auto", "cpu", "cuda", "aarch64"]

_FLAGS = {"constants": "set", "workloads": "workload"}
_ONLY_STRICT = ("backward", "allow", "rtol", "atol", "require_own_kernels", "sanitize", "suite")
_NOT_ON_AARCH64 = ("rules", "baseline", "allow", "require_own_kernels", "sanitize", "suite", "include", "env")

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_OWN_FOLDERS = (*WRITABLE, Path("/proc"))
_OWN_VARIABLES = {
    **dict.fromkeys(("HOME", "TMPDIR"), "It names the sandbox's own folder."),
    **dict.fromkeys(
        ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "OMP_NUM_THREADS", "MKL_NUM_THREADS"),
        "Set it for Assay itself, which passes it on.",
    ),
}

_Switch = Annotated[bool, BeforeValidator(bool)]
_OneOrMany = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
_Text = Annotated[str, BeforeValidator(lambda given: encodable(given) if isinstance(given, str) else given)]


class Procedure(StrEnum):
    """What the referee does with a job. The values are stored in the server's database."""

    VERDICT = "whole"
    UNTIMED = "untimed"
    TIMING = "timing"
    """For a candidate that has had its verdict."""
    SINGLE_CALL = "one call"
    SHOW_VALUES = "sample"
    MUTANTS = "screening"
    VALIDATION = "validation"


class Choices(TypedDict, total=False):
    """The keyword arguments of `Options.of`, for type checkers and editors."""

    target: TargetName
    cpu: str | None
    rules: Rules
    precision: Precision | None
    constants: Mapping[str, object] | None
    workloads: Sequence[str]
    baseline: str | os.PathLike[str]
    backward: bool
    allow: Sequence[Allowed]
    rtol: float | None
    atol: float | None
    require_own_kernels: bool | float | None
    sanitize: bool
    suite: str | os.PathLike[str] | None
    timeout: float | None
    time_budget: float
    include: Sequence[str | os.PathLike[str]]
    env: Sequence[str] | Mapping[str, str]


class Options(Record):
    """The order of the fields is part of the hashes by which stored work is recognised."""

    model_config = ConfigDict(allow_inf_nan=False)

    target: TargetName = "auto"
    cpu: str | None = None
    rules: Rules = "strict"
    precision: Precision | None = None
    """None leaves it to the rules."""
    constants: dict[str, str] = {}
    """Python literals."""
    workloads: Annotated[list[_Text], _OneOrMany] = []
    baseline: _Text = "eager"
    """`eager`, `compile`, or the path of a sealed folder or of another candidate."""
    backward: _Switch = False
    allow: Annotated[list[Allowed], _OneOrMany] = []
    rtol: float | None = Field(default=None, ge=0)
    atol: float | None = Field(default=None, ge=0)
    require_own_kernels: Annotated[float, Field(ge=0, le=1)] | StrictBool | None = None
    """True asks only that the output needs them. A number is their least share of the time."""
    sanitize: _Switch = False
    suite: _Text | None = None
    timeout: float | None = Field(default=None, ge=1e-3, le=1e7)
    time_budget: float = Field(default=DEFAULT_TIME_BUDGET_S, ge=0, le=1e5)
    include: list[_Text] = []
    """Absolute paths."""
    env: Annotated[list[_Text], _OneOrMany] = []
    """NAME or NAME=VALUE."""

    @classmethod
    def of(cls, **choices: Unpack[Choices]) -> Self:
        """Raises UsageError for a wrong one."""
        values = {
            **choices,
            "constants": {name: repr(value) for name, value in (choices.get("constants") or {}).items()},
            "require_own_kernels": None if (own := choices.get("require_own_kernels")) is False else own,
            "baseline": str(choices.get("baseline", "eager")),
            "suite": str(suite) if (suite := choices.get("suite")) else None,
            "cpu": None if (cpu := choices.get("cpu")) is None else core_named(cpu).name,
            "include": _included(choices.get("include") or ()),
            "env": _assignments(choices.get("env") or ()),
        }
        try:
            options = cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(_explain(error)) from None
        if options.baseline_path and not os.path.exists(options.baseline):  # noqa: PTH110
            kinds = "eager, compile or a sealed folder, or another candidate"
            raise UsageError(f"baseline must be {kinds}. There is no {options.baseline!r}.")
        options.environment()
        if options.rules == "source" and (name := options._first_given(_ONLY_STRICT)):
            raise UsageError(f"{name} belongs to the strict rules, and cannot change the source's.")
        return options

    @property
    def baseline_path(self) -> Path | None:
        return None if self.baseline in ("eager", "compile") else Path(self.baseline)

    @property
    def chosen_precision(self) -> Precision:
        return self.precision or ("as-written" if self.rules == "strict" else "fp32")

    @property
    def reference_limit_s(self) -> float:
        """For any one step of the problem's own code."""
        return 300.0 if self.timeout is None else max(20.0, 3 * self.timeout)

    @property
    def variable_names(self) -> list[str]:
        return [each.partition("=")[0] for each in self.env]

    def environment(self) -> dict[str, str]:
        """Raises UsageError for a variable that has no value, or that a sandbox must set itself."""
        found = {}
        for name, equals, value in (each.partition("=") for each in self.env):
            if not _VARIABLE.fullmatch(name) or "\0" in value:
                raise UsageError(f"--env takes NAME or NAME=VALUE, not {name + equals + value!r:.80}.")
            if name in _OWN_VARIABLES:
                raise UsageError(f"--env cannot set {name}. {_OWN_VARIABLES[name]}")
            if not equals and name not in os.environ:
                raise UsageError(f"The variable {name} is not set. Set it, or give --env {name}=VALUE.")
            found[name] = value if equals else encodable(os.environ[name])
        return found

    def with_target(self, target: str) -> Self:
        return self.model_copy(update={"target": target})

    def check_fit(self, problem: str, *, is_c_function: bool) -> None:
        """Raises UsageError for an option that this kind of problem has no use for."""
        if not is_c_function and self.target == "aarch64":
            raise UsageError(f"The aarch64 target takes C functions, and {problem} is none.")
        if is_c_function and (name := self._first_given(_NOT_ON_AARCH64)):
            raise UsageError(f"A C problem cannot be judged with this --{name.replace('_', '-')}.")

    def as_in_verdict(self) -> dict[str, Any]:
        """The target and the rules have keys of their own there."""
        flags = self._by_flag() | {"precision": self.chosen_precision}
        return {name: value for name, value in flags.items() if name not in ("target", "rules")}

    def command(self, problem: str, candidate: str, seed: str) -> str:
        """The command that gives a verdict again."""
        usual = Options()._by_flag()
        words = ["assay", "judge"]
        words += [f"./{path}" if path.startswith("-") else path for path in (problem, candidate)]
        for name, value in {**self._by_flag(), "seed": seed}.items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, dict):
                value = [f"{key}={literal}" for key, literal in value.items()]
            if value is True:
                words.append(flag)
            elif value != usual.get(name):
                for each in value if isinstance(value, list) else [value]:
                    words += [flag, str(each)]
        return encodable(shlex.join(words))

    def _by_flag(self) -> dict[str, Any]:
        return {_FLAGS.get(name, name): value for name, value in self.model_dump().items()}

    def _first_given(self, names: Sequence[str]) -> str | None:
        given = self.model_dump(exclude_defaults=True)
        return next((name for name in names if name in given), None)


def _included(given: Any) -> list[str]:
    found = []
    for each in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(each, str | os.PathLike) or not os.path.exists(each):  # noqa: PTH110
            raise UsageError(f"There is no file or folder {str(each)!r:.200} to include.")
        path = Path(os.path.abspath(each))  # noqa: PTH100 - it keeps links as the user's code spells them
        if any(own.is_relative_to(path.resolve()) for own in _OWN_FOLDERS):
            raise UsageError(f"A sandbox has its own {path}. Include a folder inside it.")
        found.append(str(path))
    return found


def _assignments(given: Any) -> Any:
    return [f"{name}={value}" for name, value in given.items()] if isinstance(given, Mapping) else given


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return f"There is no option named {first['loc'][0]}."
    return f"{first['loc'][0]} {first['msg'].replace('Input should', 'must')}, not {first['input']!r}."
