"""What a contestant reads: a problem's statement and what to define, from its files, without running them."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from assay.errors import UsageError
from assay.formats.cfunction import reader as cfunction
from assay.formats.cfunction.signature import Signature, without_comments
from assay.formats.documents import FRONT_MATTER, parse_json, parse_yaml
from assay.formats.flashinfer_trace import reader as flashinfer_trace
from assay.formats.flashinfer_trace.definition import ProblemDetails, TensorSpec
from assay.formats.gpumode import reader as gpumode
from assay.formats.kernelbench import reader as kernelbench
from assay.formats.kernelbench_com import reader as kernelbench_com
from assay.formats.plain import reader as plain
from assay.formats.sources import parse_python, top_level_functions
from assay.formats.tensara import reader as tensara
from assay.problem import Problem
from assay.text import encodable, one_line, shortened

_LEADING_COMMENT = re.compile(r"\s*(?:/\*+(.*?)\*/|((?://[^\n]*\n)+))", re.DOTALL)
_LONGEST_SUMMARY = 200
_CUDA_FILE = "solution.cu"
_TENSARA_C_TYPES = {"float16": "__half", "float8": "uint8_t", "float4": "uint8_t"}


@dataclass(frozen=True)
class Description:
    summary: str
    statement: str
    to_define: str
    signature: str
    candidate_file: str
    starter: str
    files: dict[str, str]

    def on(self, target: str) -> "Description":
        """Without a GPU, the same signature serves for C++."""
        needs_gpu = self.candidate_file == _CUDA_FILE
        return replace(self, candidate_file="solution.cpp") if needs_gpu and target == "cpu" else self


@dataclass(frozen=True)
class _Task:
    """What a format's own files say."""

    statement: str
    to_define: str
    signature: str
    candidate_file: str = "candidate.py"


def describe(problem: Problem, statement: str = "", starter: str = "") -> Description:
    """The organiser's `statement` takes the place of what the problem's files say."""
    task = _TASKS[problem.format](problem)
    title, statement = _split_front_matter(statement)
    statement = encodable(statement or task.statement).strip()
    first_paragraph = re.split(r"\n\s*\n|\n#", statement, maxsplit=1)[0]
    heading = statement.partition("\n")[0].lstrip("#") if statement.startswith("#") else ""
    return Description(
        summary=shortened(one_line(encodable(title or heading or first_paragraph)), _LONGEST_SUMMARY),
        statement=statement,
        to_define=task.to_define,
        signature=encodable(task.signature),
        candidate_file=task.candidate_file,
        starter=starter,
        files=_public_files(problem),
    )


def _split_front_matter(statement: str) -> tuple[str, str]:
    """Its title, and the rest."""
    if found := FRONT_MATTER.match(statement):
        with suppress(UsageError):
            if isinstance(fields := parse_yaml(found[1], "the statement"), dict):
                return str(fields.get("title", "")), statement[found.end() :]
    return "", statement


def _public_files(problem: Problem) -> dict[str, str]:
    if problem.format == flashinfer_trace.NAME:  # its companion names files of this machine
        return {"reference.py": flashinfer_trace.reference_as_candidate(problem)[0]}
    files = {problem.source.name: problem.source.text} if problem.format == kernelbench_com.NAME else {}
    private = (gpumode.EVALUATOR, kernelbench_com.SETTINGS)
    return files | {name: text for name, text in problem.source.companions.items() if name not in private}


def _plain(problem: Problem) -> _Task:
    found = top_level_functions(problem.source.text, "reference")
    return _Task(
        _docstring(problem.source.text, "reference"),
        "Define a function `kernel` that takes the arguments of `reference` and returns what it returns.",
        f"def kernel({ast.unparse(found[-1]) if found else '*inputs'}):\n    ...",
    )


def _kernelbench(problem: Problem) -> _Task:
    return _model(problem, "ModelNew", "with the constructor and the `forward` of `Model`")


def _kernelbench_com(problem: Problem) -> _Task:
    return _model(
        problem, "Model", "with the constructor, the parameters and the `forward` of the reference's"
    )


def _model(problem: Problem, name: str, likeness: str) -> _Task:
    model = _definition(parse_python(problem.source.text), "Model")
    lines = [f"class {name}(torch.nn.Module):"]
    for method in (_definition(model, each) for each in ("__init__", "forward")):
        if isinstance(method, ast.FunctionDef):
            body = "super().__init__()" if method.name == "__init__" else "..."
            lines += [f"    def {method.name}({ast.unparse(method.args)}):", f"        {body}"]
    signature = "\n".join(lines if lines[1:] else [*lines, "    ..."])
    return _Task(_docstring(problem.source.text, "Model"), f"Define a class `{name}` {likeness}.", signature)


def _gpumode(problem: Problem) -> _Task:
    statement = _description(parse_yaml(problem.source.text, problem.source.name))
    reference = problem.source.companions.get(gpumode.REFERENCE, "")
    passes = {each: top_level_functions(reference, f"reference_{each}") for each in ("forward", "backward")}
    if top_level_functions(reference, "ref_kernel") or not all(passes.values()):
        to_define = "Define a function `custom_kernel` that returns what `ref_kernel` does for the same data."
        return _Task(statement, to_define, "def custom_kernel(data):\n    ...")
    return _Task(
        statement,
        "Define `cross_entropy_forward` and `cross_entropy_backward`, like the reference's two functions.",
        "\n\n".join(
            f"def cross_entropy_{name}({ast.unparse(found[-1])}):\n    ..." for name, found in passes.items()
        ),
    )


def _traceset(problem: Problem) -> _Task:
    definition = ProblemDetails.model_validate_json(problem.details).definition

    def bullets(title: str, tensors: dict[str, TensorSpec]) -> str:
        lines = (
            f"- `{name}`: {each.dtype}{'' if each.shape is None else '[' + ', '.join(each.shape) + ']'}"
            + (f". {one_line(each.description)}" if each.description else "")
            for name, each in tensors.items()
        )
        return "\n".join([f"{title}:\n", *lines])

    description = _description(parse_json(problem.source.text, problem.source.name)) or definition.name
    return _Task(
        "\n\n".join(
            [description, bullets("Inputs", definition.inputs), bullets("Outputs", definition.outputs)]
        ),
        "Define a function `run` that takes the inputs and returns the outputs, or send a `solution.json`.",
        f"def run({', '.join(definition.inputs)}):\n    ...",
    )


def _tensara(problem: Problem) -> _Task:
    return _Task(
        _docstring(problem.source.text, ""),
        "Define `solution`, with this signature or as a Python function. It writes to its outputs.",
        _tensara_signature(problem.source.text),
        _CUDA_FILE,
    )


def _tensara_signature(text: str) -> str:
    """Empty where only running the problem would tell."""
    module = parse_python(text)
    for node in ast.walk(module) if module else ():
        match node:
            case ast.Assign(targets=[ast.Name(id="parameters")], value=value):
                with suppress(ValueError, TypeError, KeyError):
                    declared = ", ".join(map(_c_parameter, ast.literal_eval(value)))
                    return f'extern "C" void solution({declared}) {{\n}}'
    return ""


def _c_parameter(stated: dict[str, str]) -> str:
    kind = _TENSARA_C_TYPES.get(stated["type"], stated["type"]) + "*" * bool(stated["pointer"])
    return f"{'const ' * bool(stated['const'])}{kind} {stated['name']}"


def _c(problem: Problem) -> _Task:
    name = Signature.of(problem.source).name
    headings = re.findall(rf"(?m)^[\w \t*]*\b{name}\s*\([^()]*\)", without_comments(problem.source.text))
    comment = _LEADING_COMMENT.match(problem.source.text)
    return _Task(
        re.sub(r"(?m)^[ \t]*(?://+|\*) ?", "", comment[1] or comment[2] or "") if comment else "",
        f"Define the function `{name}` with the problem's signature, in C or in AArch64 assembly.",
        f"{headings[-1].strip()} {{\n}}" if headings else "",
        "candidate.c",
    )


def _description(document: object) -> str:
    found = document.get("description") if isinstance(document, dict) else None
    return found if isinstance(found, str) else ""


def _definition(parent: ast.AST | None, name: str) -> ast.FunctionDef | ast.ClassDef | None:
    """An empty name stands for any class."""
    for node in reversed(getattr(parent, "body", [])):
        if isinstance(node, ast.ClassDef) and name in ("", node.name):
            return node
        if isinstance(node, ast.FunctionDef) and name == node.name:
            return node
    return None


def _docstring(text: str, main_name: str) -> str:
    """The module's, or else that of its main definition."""
    module = parse_python(text)
    found = (ast.get_docstring(each) for each in (module, _definition(module, main_name)) if each)
    return next(filter(None, found), "")


_TASKS: dict[str, Callable[[Problem], _Task]] = {
    plain.NAME: _plain,
    kernelbench.NAME: _kernelbench,
    kernelbench_com.NAME: _kernelbench_com,
    gpumode.NAME: _gpumode,
    flashinfer_trace.NAME: _traceset,
    tensara.NAME: _tensara,
    cfunction.NAME: _c,
}
