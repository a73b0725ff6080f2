"""Recognises a Tensara problem, and the language of a solution, without running either."""

import re
from pathlib import Path

from assay import languages
from assay.formats.documents import FRONT_MATTER, Document, parse_yaml, validate
from assay.formats.reading import NEEDS_GPU, InputFile, ProblemOptions, Unjudgeable, is_installed
from assay.formats.sources import is_present, parse_python, read_source
from assay.problem import Problem, Source

NAME = "tensara"
GPUS = {
    **{"T4": "7.5", "A100-80GB": "8.0", "A10G": "8.6", "L4": "8.9", "L40S": "8.9"},
    **{"H100": "9.0a", "H200": "9.0a", "B200": "10.0a"},
}

_C_FAMILY = {".cu": "cuda", ".c": "c", ".cpp": "c++", ".cc": "c++", ".cxx": "c++"}
_CUDA = re.compile(r"__global__|<<<|#\s*include\s*[<\"]cu(da|blas)")
_AS_SOLUTION = """
import inspect, torch
torch.backends.cudnn.allow_tf32 = False
answer = Problem.__subclasses__()[-1]().reference_solution
count = len(inspect.signature(answer).parameters)
def solution(*arguments):
    results = answer(*arguments[:count])
    for output, result in zip(arguments[count:], results if isinstance(results, tuple) else [results]):
        output.copy_(result)
"""


class FrontMatter(Document):
    gpus: list[str] | None = None


def recognises(source: Source) -> bool:
    return bool(re.search(r"(?m)^from\s+problem\s+import\b.*\bProblem\b", source.text))


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    options.refuse("Tensara", "--set", "--backward", "a sealed baseline")
    if not re.search(r"def\s+generate_test_cases\s*\(\s*self\s*,\s*\w", problem.source.text):
        options.refuse("current Tensara", "--precision")
    stated = Problem(
        format=NAME,
        source=problem.source,
        selection=options.selection,
        precision=options.precision,
        details=_front_matter(problem.path).model_dump_json(),
    )
    return stated, candidate.with_helpers().model_copy(update={"language": _language(candidate)})


def why_unjudgeable(problem: Problem, candidate: Source, target: str) -> Unjudgeable | None:
    language = candidate.language
    if language == "mojo":
        return Unjudgeable("Mojo solutions are not supported.")
    if (package := _packages().get(language)) and not is_installed(package):
        return Unjudgeable(f"A {language} solution needs the package {package}, which is not installed.")
    if language == "cuda" and target == "cpu":
        return Unjudgeable(NEEDS_GPU.format("CUDA"), can_build=True)
    if language in ("c", "c++") and target == "cuda":
        return Unjudgeable(f"{candidate.name} has no CUDA in it. Judge it with --target cpu, or name it .cu.")
    return None


def reference_as_candidate(problem: Problem) -> tuple[str, str]:
    return problem.source.text, _AS_SOLUTION


def _language(candidate: InputFile) -> str:
    """Plain text is named .py, whatever it is. It must never name a language that cannot be judged."""
    text, suffix = candidate.source.text, Path(candidate.source.name).suffix
    if suffix not in ((*_C_FAMILY, ".py", ".mojo", ".🔥") if candidate.path else _C_FAMILY):
        return "cuda" if re.search(r"\bvoid\s+solution\b", text) and not parse_python(text) else "python"
    if suffix in _C_FAMILY:
        return "cuda" if _CUDA.search(text) else _C_FAMILY[suffix]
    if suffix != ".py":
        return "mojo"
    imported = re.findall(r"(?m)^(?:import|from)\s+([\w.]+)", text)
    for name, package in _packages().items():
        if any(f"{each}.".startswith(f"{package}.") for each in imported):
            return name
    return "python"


def _packages() -> dict[str, str]:
    return {name: each.package for name, each in languages.named_by(NAME).items() if each.package}


def _front_matter(definition: Path | None) -> FrontMatter:
    if definition is None or not is_present(path := definition.with_name("problem.md")):
        return FrontMatter()
    found = FRONT_MATTER.match(read_source(path, "description").text)
    return validate(FrontMatter, parse_yaml(found[1], str(path)) or {}, str(path)) if found else FrontMatter()
