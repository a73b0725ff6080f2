"""For pytest: a kernel's verdict as an assertion."""

import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from assay.backports import Unpack
from assay.errors import UsageError
from assay.formats import open_candidate, open_problem
from assay.formats.reading import InputFile
from assay.formats.sources import with_python_imports
from assay.judging.api import judge_job
from assay.judging.job import Job
from assay.judging.options import Choices, Options
from assay.problem import Source
from assay.sandbox.mounts import toolchain_paths
from assay.text import printable, shortened
from assay.verdict import Verdict

__all__ = ["assert_kernel"]

_Code = str | os.PathLike[str] | Callable[..., Any]


def assert_kernel(
    problem: _Code,
    candidate: _Code,
    *,
    inputs: Callable[..., Any] | None = None,
    min_speedup: float | None = None,
    seed: str | None = None,
    **choices: Unpack[Choices],
) -> Verdict:
    """Raise AssertionError unless the candidate is accepted, and its interval lies above `min_speedup`.

    Each side is a path, or a top-level function of a file. A reference function needs `inputs`.
    """
    __tracebackhide__ = True
    if callable(problem) != (inputs is not None):
        raise UsageError("Give either a problem's path, or a reference function together with `inputs`.")
    stated = (
        _importing(reference=problem, inputs=inputs) if callable(problem) else open_problem(Path(problem))
    )
    code = _importing(kernel=candidate) if callable(candidate) else open_candidate(Path(candidate))
    verdict = judge_job(Job.from_inputs(stated, code, Options.of(**choices), seed))
    if not verdict.accepted:
        again = f"seed={verdict.seed!r}" if callable(problem) or callable(candidate) else verdict.replay
        story = f"{verdict.status}: {verdict.reason}", verdict.detail, verdict.log, f"Replay with {again}"
        raise AssertionError(printable("\n".join(shortened(part, 4000) for part in story if part.strip())))
    if min_speedup is not None and (speedup := verdict.speedup) is None:
        raise AssertionError("It is right, but no workload was timed.")
    if min_speedup is not None and speedup and speedup.low < min_speedup:
        interval = f"{speedup.value:.3g}x (95% interval {speedup.low:.3g} to {speedup.high:.3g})"
        raise AssertionError(f"It is right, but runs at {interval}, and {min_speedup:g}x is required.")
    return verdict


def _importing(**functions: Any) -> InputFile:
    """A file that imports each function under its role, with the project's files that this takes."""
    origins = {role: _origin(function) for role, function in functions.items()}
    text = "".join(f"from {module} import {name} as {role}\n" for role, (_, module, name) in origins.items())
    installed = toolchain_paths()
    searched = (
        folder.resolve() for folder in (*(origin[0] for origin in origins.values()), *map(Path, sys.path))
    )
    folders = [folder for folder in searched if not any(map(folder.is_relative_to, installed))]
    return InputFile(
        with_python_imports(Source(name=f"assay_{next(iter(functions))}.py", text=text), *folders)
    )


def _origin(function: Any) -> tuple[Path, str, str]:
    """The folder from which its module is imported, that module, and its name there."""
    inner = inspect.unwrap(function)
    names = getattr(inner, "__globals__", None) or vars(
        sys.modules.get(getattr(inner, "__module__", ""), sys)
    )
    name = next((name for name, value in names.items() if value is function), None)
    path = Path(names.get("__file__") or "").absolute()
    if name is None or path.suffix != ".py" or not path.stem.isidentifier():
        raise UsageError(f"{function!r} is not a top-level function of a Python file. Wrap it in one.")
    folder = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    module = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    return folder, module, name
