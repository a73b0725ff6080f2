"""Reads a folder with `problem.yaml`, `reference.py` and `shapes.py`, without running it."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from assay.formats.constants import check_literals
from assay.formats.documents import Document, parse_yaml, validate
from assay.formats.kernelbench.reader import check_names
from assay.formats.reading import InputFile, ProblemOptions
from assay.formats.sources import is_present, parse_python, read_source
from assay.formats.stated_tolerance import StatedTolerance
from assay.problem import Problem, Source

NAME = "kernelbench.com"
SETTINGS, REFERENCE, SHAPES, CHECK = "problem.yaml", "reference.py", "shapes.py", "check.py"

_SIDECAR = re.compile(r"(?m)^# =+\n# =+ sidecar: (\w[\w.-]{0,99}) \(.*\) =+\n# =+\n\n?")


class Settings(Document):
    tolerance: dict[str, StatedTolerance] | None = None
    """By the name of an output's type."""
    forbidden: list[str] | None = None
    num_perf_trials: Annotated[int, Field(ge=1, le=100_000)] = 30
    backward: bool = False
    """From the options, and not from the file."""
    check_shapes: list[dict[str, int]] = []
    """From `check.py`."""


def main_file(path: Path) -> Path:
    """The reference stands for its folder too."""
    is_in_folder = path.name == REFERENCE and all(is_present(path.with_name(n)) for n in (SETTINGS, SHAPES))
    return path.with_name(SETTINGS) if is_in_folder else path


def recognises(source: Source) -> bool:
    return source.name == SETTINGS


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    options.refuse(NAME, "a sealed baseline")
    candidate.require_python(problem, "Model")
    folder = problem.folder(f"{SETTINGS} has its reference in another file")
    settings = validate(Settings, parse_yaml(problem.source.text, str(problem.path)), str(problem.path))
    reference, shapes = (read_source(folder / name, "problem") for name in (REFERENCE, SHAPES))
    check_literals(options.constants)
    check_names(reference, options.constants)
    from_elsewhere = {"backward": options.backward, "check_shapes": _check_shapes(folder / CHECK)}
    stated = Problem(
        format=NAME,
        source=reference.model_copy(
            update={"companions": {SHAPES: shapes.text, SETTINGS: problem.source.text}}
        ),
        selection=options.selection,
        precision=options.precision,
        constants=dict(options.constants),
        details=settings.model_copy(update=from_elsewhere).model_dump_json(),
    )
    return stated, _solution(candidate)


def _check_shapes(path: Path) -> list[dict[str, int]]:
    """The site lists smaller shapes there if the reference is too slow for those that it times."""
    module = parse_python(read_source(path, "problem").text) if is_present(path) else None
    for node in ast.walk(module) if module else ():
        match node:
            case ast.Assign(targets=[ast.Name(id="check_shapes")], value=value):
                with suppress(ValueError, TypeError):  # it is computed from shapes.py
                    return TypeAdapter(list[dict[str, int]]).validate_python(ast.literal_eval(value))
    return []


def _solution(candidate: InputFile) -> Source:
    """The site publishes one as a .py.txt file, with the files that it loads appended."""
    source = candidate.with_all_files()
    text, *appended = _SIDECAR.split(source.text)
    companions = source.companions | dict(zip(appended[::2], appended[1::2], strict=True))
    return source.model_copy(
        update={"name": source.name.removesuffix(".txt"), "text": text, "companions": companions}
    )
