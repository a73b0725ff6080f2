"""The options of a verdict. docs/judge.md describes each."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, StrictBool, ValidationError
from typing_extensions import Self

from assay.backports import StrEnum, TypedDict, Unpack
from assay.errors import UsageError
from assay.problem import Allowed, Precision, Record
from assay.targets.aarch64.cores import core_named
from assay.text import encodable
from assay.verdict import Rules

DEFAULT_TIMEOUT_S = 60.0
DEFAULT_TIME_BUDGET_S = 1.0

TargetName = Literal["auto", "cpu", "cuda", "aarch64"]

_FLAGS = {"constants": "set", "workloads": "workload"}
_ONLY_STRICT = ("backward", "allow", "rtol", "atol", "require_own_kernels", "sanitize", "suite")
_NOT_ON_AARCH64 = ("rules", "baseline", "allow", "require_own_kernels", "sanitize", "suite")

_Switch = Annotated[bool, BeforeValidator(bool)]
_OneOrMany = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
_Text = Annotated[str, BeforeValidator(lambda given: encodable(given) if isinstance(given, str) else given)]


class Procedure(StrEnum):
    """What the referee does with a job. The values are stored in the server's database."""

    VERDICT = "whole"
    UNTIMED = "untimed"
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
    """`eager`, `compile` or a sealed folder."""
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
        }
        try:
            options = cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(_explain(error)) from None
        if options.sealed_baseline and not os.path.isdir(options.baseline):  # noqa: PTH112
            raise UsageError(f"baseline must be eager, compile or a sealed folder, not {options.baseline!r}.")
        if options.rules == "source" and (name := options._first_given(_ONLY_STRICT)):
            raise UsageError(f"{name} belongs to the strict rules, and cannot change the source's.")
        return options

    @property
    def sealed_baseline(self) -> Path | None:
        return None if self.baseline in ("eager", "compile") else Path(self.baseline)

    @property
    def chosen_precision(self) -> Precision:
        return self.precision or ("as-written" if self.rules == "strict" else "fp32")

    @property
    def reference_limit_s(self) -> float:
        """For any one step of the problem's own code."""
        return 300.0 if self.timeout is None else max(20.0, 3 * self.timeout)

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


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return f"There is no option named {first['loc'][0]}."
    return f"{first['loc'][0]} {first['msg'].replace('Input should', 'must')}, not {first['input']!r}."
