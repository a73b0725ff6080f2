"""Reads a solution of either dialect into one form, with all its files."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator
from typing_extensions import Self

from assay.errors import UsageError
from assay.formats.documents import Document, parse_json, validate
from assay.formats.flashinfer_trace.definition import KernelDefinition, Name
from assay.formats.reading import InputFile
from assay.formats.sources import MAX_SOURCE_BYTES, read_source, top_level_functions
from assay.languages import named_by
from assay.problem import Source

MAX_FILES = 1024
UNIT_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
_HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
_CUDA_HEADER = re.compile(r"""#\s*include\s*[<"](?:cuda|cublas|cudnn|ATen/cuda/|c10/cuda/)""")


def _stays_inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or path.startswith("/") or ".." in parts or re.search(r"[\x00-\x1f\\]", path):
        raise ValueError(f"{path!r} must be a relative path that stays inside the solution's folder")
    if len(parts) > 32 or any(len(part.encode()) > 255 for part in parts):
        raise ValueError("the path is too long")
    return "/".join(parts)


class _SolutionFile(Document):
    path: Annotated[str, AfterValidator(_stays_inside)]
    content: str | None = None


class CompileOptions(Document):
    cflags: list[str] = []
    cuda_cflags: list[str] = ["-O3", "--use_fast_math"]
    ld_flags: list[str] = ["-lcuda"]


class Spec(Document):
    languages: list[Name] = []
    language: Name | None = None
    """FlashInfer-Bench has this one."""
    target_hardware: list[str] = []
    entry_point: str
    destination_passing_style: bool = True
    binding: Name | None = None
    compile_options: CompileOptions | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.all_languages:
            raise ValueError("languages: name at least one")
        file, _, function = self.entry_point.partition("::")
        if not function.isidentifier() or not file.endswith((".py", *UNIT_SUFFIXES, *_HEADER_SUFFIXES)):
            raise ValueError(f"entry_point: it must look like kernel.py::run, not {self.entry_point!r}")
        cpp_names = {name for name, language in named_by("traceset").items() if language.is_compiled}
        if file.endswith(".py") and (compiled := cpp_names.intersection(self.all_languages)):
            raise ValueError(f"languages: {min(compiled)} cannot have an entry point in a Python file")
        return self

    @property
    def all_languages(self) -> list[str]:
        return self.languages or [self.language] * bool(self.language)  # type: ignore[list-item]

    @property
    def is_flashinfer(self) -> bool:
        return not self.languages

    @property
    def entry_file(self) -> str:
        return str(PurePosixPath(self.entry_point.partition("::")[0]))

    @property
    def function(self) -> str:
        return self.entry_point.partition("::")[2]

    @property
    def chosen_binding(self) -> str:
        return self.binding or ("tvm-ffi" if self.is_flashinfer else "torch")


class Solution(Document):
    """What a candidate's `text` holds. Its files are in `companions`."""

    kind: Literal["solution"] = "solution"
    name: Name
    author: Name = "unknown"
    spec: Spec

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls.model_validate_json(source.text)


class _SolutionJson(Document):
    name: Name
    author: Name = "unknown"
    spec: Spec
    sources: Annotated[list[_SolutionFile], Field(min_length=1, max_length=MAX_FILES)]


def read_solution(given: InputFile, definition: KernelDefinition) -> Source:
    source = given.source
    if not (source.name.endswith(".json") or source.text.lstrip().startswith("{")):
        return _bare_file(given, definition)
    written = validate(_SolutionJson, parse_json(source.text, source.name), source.name)
    files: dict[str, str] = {}
    for number, file in enumerate(written.sources):
        where = f"{source.name}: sources.{number}"
        if any(
            Path(file.path).is_relative_to(other) or Path(other).is_relative_to(file.path) for other in files
        ):
            raise UsageError(f"{where}.path: {file.path} clashes with an earlier one.")
        files[file.path] = (
            file.content.removeprefix("\ufeff") if file.content else _beside(given, file, where)
        )
        if sum(map(len, files.values())) > MAX_SOURCE_BYTES:
            raise UsageError(f"{source.name} has more than {MAX_SOURCE_BYTES >> 20} MiB of source.")
    if written.spec.entry_file not in files:
        raise UsageError(
            f"{source.name}: spec.entry_point: {written.spec.entry_file} is not among the sources."
        )
    solution = Solution(name=written.name, author=written.author, spec=written.spec)
    return _as_source(source.name, solution, files)


def _beside(given: InputFile, file: _SolutionFile, where: str) -> str:
    folder = given.path.parent.resolve() if given.path else None
    if folder and (folder / file.path).exists():
        if not (folder / file.path).resolve().is_relative_to(folder):
            raise UsageError(f"{where}.path: {file.path} is a link that leaves the solution's folder.")
        return read_source(folder / file.path, "source file").text
    if file.content is None:
        raise UsageError(f"{where}.content: it is missing, and there is no {file.path} beside the solution.")
    return ""  # such as an __init__.py


def _bare_file(given: InputFile, definition: KernelDefinition) -> Source:
    """A file with a function named `run` needs no solution.json."""
    source = given.with_all_files()
    name = source.name.replace("::", "_") if source.name.endswith((".py", *UNIT_SUFFIXES)) else "kernel.py"
    if name.endswith(".py"):
        runs = top_level_functions(source.text, "run")
        required = [len(each.posonlyargs + each.args) - len(each.defaults) for each in runs]
        language, takes_outputs = "pytorch", required[-1:] == [len(definition.inputs | definition.outputs)]
    else:
        language, takes_outputs = "cuda_cpp", bool(re.search(r"\bvoid\s+run\s*\(", source.text))
    spec = Spec(languages=[language], entry_point=f"{name}::run", destination_passing_style=takes_outputs)
    files = source.companions | {name: source.text}
    return _as_source(name, Solution(name=Path(name).stem, spec=spec), files)


def _as_source(name: str, solution: Solution, files: dict[str, str]) -> Source:
    uses_cuda = any(path.endswith(".cu") or _CUDA_HEADER.search(text) for path, text in files.items())
    language = "python" if solution.spec.entry_file.endswith(".py") else "cuda" if uses_cuda else "c++"
    return Source(name=name, text=solution.model_dump_json(), companions=files, language=language)
