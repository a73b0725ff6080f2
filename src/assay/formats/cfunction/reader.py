"""Reads a C problem, from a file or the library, and its candidate."""

import re
from collections.abc import Mapping

from assay.errors import UnknownConstantError, UsageError
from assay.formats.cfunction import library
from assay.formats.cfunction.signature import PRAGMA, Signature, without_comments
from assay.formats.reading import InputFile, ProblemOptions, select
from assay.problem import Problem, Source, Workload

NAME = "c"
WORKLOAD = "call"
_SIGN_OF_C = re.compile(r"\)\s*\{")


def recognises(source: Source) -> bool:
    return source.name.lower().endswith(".c") or bool(PRAGMA.search(source.text) or _listed(source))


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    options.refuse("C", "--precision", "--backward", "a sealed baseline")
    source = _listed(problem.source) or problem.with_native_files()
    source = source.model_copy(update={"text": _with_sizes(source, options.constants), "language": "c"})
    Signature.of(source)
    workloads = tuple(select([Workload(id=WORKLOAD)], options.selection))
    own = candidate.with_native_files().model_copy(update={"language": _language(candidate.source)})
    return Problem(format=NAME, source=source, workloads=workloads), own


def _listed(source: Source) -> Source | None:
    """Where a problem is given as text, an id will do."""
    return library.find(source.text.strip())


def _language(source: Source) -> str:
    suffix = source.name.lower().rpartition(".")[2]
    if suffix in ("c", "s", "asm"):
        return "c" if suffix == "c" else "assembly"
    return "c" if _SIGN_OF_C.search(without_comments(source.text)) else "assembly"


def _with_sizes(source: Source, constants: Mapping[str, str]) -> str:
    text = source.text
    for name, literal in constants.items():
        pattern = rf"^([ \t]*#[ \t]*define[ \t]+{re.escape(name)})[ \t].*"
        if not re.search(pattern, text, flags=re.MULTILINE):
            raise UnknownConstantError(f"{source.name} has no `#define {name}`.", name)
        if not re.fullmatch(r"-?\d{1,20}(\.\d+)?(e[+-]?\d+)?", literal):
            raise UsageError(f"{name} must be a number, not {literal:.80}.")
        text = re.sub(pattern, rf"\1 {literal}", text, flags=re.MULTILINE)
    return text
