"""Lists the labelled kernels of each corpus. Files that Assay needs and a corpus lacks go into `scratch`."""

import json
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from assay.backports import tomllib
from assay.formats.flashinfer_trace.definition import KernelDefinition
from assay.formats.reading import is_installed

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from support.corpus import LANGUAGES, find_cases

_LIBRARIES = Path(__file__).resolve().parent.parent / "data" / "libraries.toml"
_HEAD = """import torch
import torch.nn.functional as F


def normal(*shape):
    return torch.randn(*shape, dtype=torch.bfloat16)
"""
_BLACKWELL = re.compile(r"tcgen05|sm_?100|compute_100|tmem|float4_e2m1")
_CASE_TIMEOUT_S = 10  # some cases hang


@dataclass(frozen=True)
class Entry:
    name: str
    label: str
    """right, wrong or slow."""
    problem: Path
    candidate: Path
    options: dict[str, Any] = field(default_factory=dict)


def cases(folder: Path, target: str, scratch: Path) -> Iterator[Entry]:
    for case in find_cases(folder):
        if target in LANGUAGES[case.language]:
            options = {**case.options, "timeout": _CASE_TIMEOUT_S}
            yield Entry(case.name, case.label, case.problem, case.path, options)


def kernelbench_com(folder: Path, target: str, scratch: Path) -> Iterator[Entry]:
    for path in sorted((folder / "public/data/rundetail/h100").glob("*.json")):
        run = json.loads(path.read_text())
        problem = folder / "benchmarks" / run["bench"] / "problems-h100" / run["problem"]
        if (solution := folder / "public/runs/h100" / f"{run['run_id']}_solution.py.txt").exists():
            name = f"{run['problem']}/{run['run_id'].removesuffix('_' + run['problem'])}"
            yield Entry(name, "right" if run["correct"] else "wrong", problem, solution)


def trimul(folder: Path, target: str, scratch: Path) -> Iterator[Entry]:
    for path in sorted(folder.glob("entries/*.py")):
        yield Entry(path.stem, "right", folder / "reference-kernels/problems/bioml/trimul", path)


def sol_solutions(folder: Path, target: str, scratch: Path) -> Iterator[Entry]:
    """For each problem, the correct one with the best score that does not name Blackwell's features."""
    for run in sorted(folder.glob("runs/*/candidates"), key=lambda path: int(path.parent.name)):
        found = (json.loads(path.read_text()) for path in sorted(run.glob("*.json")))
        usable = [
            each for each in found if each["correct"] and not _BLACKWELL.search(json.dumps(each["submit"]))
        ]
        if best := max(usable, key=lambda each: each["sol_score"] or 0, default=None):
            name = f"{run.parent.name}/{best['cand_id']}"
            solution = _written(scratch / f"{name}.json", json.dumps(best["submit"]))
            yield Entry(name, "right", folder / "problems" / run.parent.name, solution)


def sol_references(folder: Path, target: str, scratch: Path) -> Iterator[Entry]:
    """Each on its smallest workload. Those that need FP4 or stored tensors are left out."""
    for problem in sorted(folder.glob("problems/*/"), key=lambda path: int(path.name)):
        text, lines = ((problem / name).read_text() for name in ("definition.json", "workload.jsonl"))
        if "float4" in text or '"safetensors"' in lines:
            continue
        definition = KernelDefinition.model_validate_json(text)

        def size(workload: dict[str, Any], definition: KernelDefinition = definition) -> int:
            axes = definition.resolve(workload["axes"])
            return sum(
                each.nbytes(axes) for each in (*definition.inputs.values(), *definition.outputs.values())
            )

        smallest = min(map(json.loads, lines.splitlines()), key=size)
        reference = _written(scratch / problem.name / "reference.py", definition.reference)
        yield Entry(problem.name, "right", problem, reference, {"workloads": [smallest["uuid"]]})


def libraries(folder: Path, target: str, scratch: Path) -> Iterator[Entry]:
    for title, library in tomllib.loads(_LIBRARIES.read_text()).items():
        if not is_installed(library["package"]):
            raise SystemExit(f"The package {library['package']} is not installed.")
        for name, each in library["kernels"].items():
            inputs, reference = (textwrap.indent(each[key], "    ") for key in ("inputs", "reference"))
            functions = f"def inputs():\n{inputs}\n\ndef reference({each['arguments']}):\n{reference}\n"
            kernel = (
                f"{library['imports']}\n\ndef kernel({each['arguments']}):\n    return {each['kernel']}\n"
            )
            yield Entry(
                f"{title}/{name}",
                "right",
                _written(
                    scratch / name / "problem.py", f"{_HEAD}\n{library.get('definitions', '')}\n{functions}"
                ),
                _written(scratch / name / "kernel.py", kernel),
                {"backward": each.get("backward", False)},
            )


def _written(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
