"""Compares one published solution with its reference, with torch alone. It needs a GPU.

    python benchmarks/without_assay.py FOLDER RUN [--values KIND[=N]] [--input I] [--refill] [--site]
        [--axis NAME=N]

FOLDER is a copy of Infatoshi/kernelbench.com, and RUN is a glob for a run's name.
Or FOLDER is a copy of bras6379/sol-execbench-solver, and RUN is PROBLEM/CANDIDATE.
It shows whether a fault that Assay reports is one that any caller would meet.
"""

import argparse
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

# Assay's reader has the same pattern, but this script must not import Assay.
SIDECAR = re.compile(r"(?m)^# =+\n# =+ sidecar: (\S+) \(.*\) =+\n# =+\n\n?")


def at_end_of_memory(x: torch.Tensor, _: float) -> torch.Tensor:
    """In the last bytes of an allocation whose neighbours have been freed."""
    kept = [torch.empty(1 << 27, dtype=x.dtype, device=x.device) for _ in range(5)][2]
    torch.cuda.empty_cache()
    return kept[-x.numel() :].view(x.shape).copy_(x)


def with_large_ends(x: torch.Tensor, factor: float) -> torch.Tensor:
    x.view(-1)[[0, -1]] *= factor
    return x


VALUES = {
    "own": lambda x, _: x,
    "negative": lambda x, _: -x.abs() - x.std() / 10,
    "scaled": lambda x, factor: x * factor,
    "ties": lambda x, _: torch.randint_like(x, 4),
    "large-ends": with_large_ends,
    "end-of-memory": at_end_of_memory,
}


class Case(NamedTuple):
    sizes: dict[str, int]
    draw: Callable[[], list[Any]]
    reference: Callable[..., object]
    solution: Callable[..., object]


def unpack(site: Path, glob: str, into: Path) -> Path:
    """The problem's folder with the solution in it, laid out as the site's scripts expect."""
    [details] = site.glob(f"public/data/rundetail/h100/{glob}.json")
    run = json.loads(details.read_text())
    bench, root = site / "benchmarks" / run["bench"], into / run["run_id"]
    shutil.copytree(bench / "src", root / "src", dirs_exist_ok=True)
    folder = root / "problems" / run["problem"]
    if not folder.exists():
        shutil.copytree(bench / "problems-h100" / run["problem"], folder)
        text = (site / "public/runs/h100" / f"{run['run_id']}_solution.py.txt").read_text()
        parts = ["solution.py", *SIDECAR.split(text)]
        for name, source in zip(parts[::2], parts[1::2], strict=True):
            (folder / Path(name).name).write_text(source)
    return folder


def kernelbench_com_cases(folder: Path) -> Iterator[Case]:
    sys.path.insert(0, str(folder))
    reference, shapes, solution = map(importlib.import_module, ("reference", "shapes", "solution"))
    has_inputs = bool(reference.get_inputs())
    for shape in getattr(shapes, "CHECK_SHAPES", shapes.SHAPES):
        for name, size in shape.items():  # one shape's key is also the name of a function
            setattr(reference, name if isinstance(vars(reference).get(name), int) else name.upper(), size)
        torch.manual_seed(0)
        sides = [each.Model(*reference.get_init_inputs()).cuda().eval() for each in (reference, solution)]
        sides[1].load_state_dict(sides[0].state_dict())
        if not has_inputs:
            pairs = zip((reference, solution), sides, strict=True)
            sides = [partial(module.run, *shape.values(), 0, model=model) for module, model in pairs]
        yield Case(shape, lambda: [each.cuda() for each in reference.get_inputs()], *sides)


def sol_execbench_cases(solver: Path, run: str, into: Path, axes: dict[str, int]) -> Iterator[Case]:
    """For solutions in Python that return their outputs. With `axes`, only the last workload, resized."""
    number, _, name = run.partition("/")
    problem, folder = solver / "problems" / number, into / number
    definition = json.loads((problem / "definition.json").read_text())
    submitted = json.loads((solver / "runs" / number / "candidates" / f"{name}.json").read_text())["submit"]
    folder.mkdir(parents=True, exist_ok=True)
    for each in (*submitted["sources"], {"path": "reference.py", "content": definition["reference"]}):
        (folder / Path(each["path"]).name).write_text(each["content"])
    sys.path.insert(0, str(folder))
    file, _, function = submitted["spec"]["entry_point"].partition("::")
    reference, solution = map(importlib.import_module, ("reference", Path(file).stem))
    torch.manual_seed(0)
    workloads = list(map(json.loads, (problem / "workload.jsonl").read_text().splitlines()))
    for workload in workloads[-1:] if axes else workloads:
        workload["axes"] |= axes
        draw = partial(sol_execbench_inputs, definition, workload, reference)
        yield Case(workload["axes"], draw, reference.run, getattr(solution, function))


def sol_execbench_inputs(definition: dict[str, Any], workload: dict[str, Any], reference: Any) -> list[Any]:
    """Random inputs are normal, with the usual scale for weights. A square mask is causal."""
    known = {name: axis.get("value") for name, axis in definition["axes"].items()} | workload["axes"]
    for name, axis in definition["axes"].items():
        known[name] = eval(axis["expression"], {}, known) if axis["type"] == "expr" else known[name]
    known |= {name: each["value"] for name, each in workload["inputs"].items() if each["type"] == "scalar"}
    if custom := definition.get("custom_inputs_entrypoint"):
        known |= getattr(reference, custom)(known, torch.device("cuda"))
    for name, spec in ((name, spec) for name, spec in definition["inputs"].items() if name not in known):
        size = [known.get(part) or int(part) for part in spec["shape"]]
        known[name] = x = torch.randn(size, device="cuda").to(getattr(torch, spec["dtype"]))
        if name == "attention_mask" and size[-1] == size[-2]:
            x.fill_(torch.finfo(x.dtype).min).triu_(1)
        elif "weight" in name and size[1:]:
            x /= size[-1] ** 0.5
    return [known[name] for name in definition["inputs"]]


def named(result: object) -> dict[str, torch.Tensor]:
    if isinstance(result, dict):
        return {name: each for name, each in result.items() if isinstance(each, torch.Tensor)}
    return {f"output {at}": each for at, each in enumerate(result if isinstance(result, tuple) else [result])}


def describe(expected: torch.Tensor, actual: torch.Tensor | None) -> str:
    if actual is None:
        return "missing"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {list(actual.shape)}, expected {expected.dtype} {list(expected.shape)}"
    want, got = expected.double(), actual.double()
    error, rms = (got - want).abs().nan_to_num(0, 0, 0).max(), want.square().mean().sqrt()
    return (
        f"largest error {error:.3g} at RMS {rms:.3g}, "
        f"not finite {(~got.isfinite()).sum()} (reference {(~want.isfinite()).sum()})"
    )


def describe_indices(x: torch.Tensor, values: torch.Tensor, indices: torch.Tensor) -> str:
    """Ties may be broken in any way, so only what the indices point at counts."""
    repeated = (indices.sort().values.diff() == 0).sum()
    outside = ((indices < 0) | (indices >= x.shape[-1])).sum()
    wrong = (x.gather(-1, indices.clamp(0, x.shape[-1] - 1)) != values).sum()
    return f"of {indices.numel()} indices {repeated} repeat, {outside} lie outside, {wrong} hold other values"


def compare(case: Case, values: str, options: argparse.Namespace) -> None:
    kind, _, number = values.partition("=")
    inputs = case.draw()
    for at in options.input or range(len(inputs[:1])):
        inputs[at] = VALUES[kind](inputs[at], float(number or 1))
    if options.refill:
        case.solution(*inputs)
        for old, new in zip(inputs, case.draw(), strict=True):
            if isinstance(old, torch.Tensor):
                old.copy_(new)
    expected = named(case.reference(*inputs))
    torch.cuda.synchronize()  # so that a later fault is the solution's
    actual = named(case.solution(*inputs))
    for name, want in expected.items():
        if want.dtype is torch.int64 and name == "output 1":
            found = describe_indices(inputs[0], expected["output 0"], actual[name])
        else:
            found = describe(want, actual.get(name))
        print(case.sizes, values, f"{name}: {found}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("run")
    parser.add_argument("--values", action="append", help=f"one of {', '.join(VALUES)}. Repeatable")
    parser.add_argument("--input", action="append", type=int, help="the input that gets them. Default: 0")
    parser.add_argument("--refill", action="store_true", help="call it again, on new values in those tensors")
    parser.add_argument("--axis", action="append", default=[], help="a size for SOL-ExecBench. Repeatable")
    parser.add_argument("--site", action="store_true", help="run the site's own check.py instead")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "without-assay")
    options = parser.parse_args()
    source, work = options.folder.resolve(), options.work.resolve()
    if (source / "problems").is_dir():
        axes = {name: int(size) for name, _, size in (each.partition("=") for each in options.axis)}
        cases = sol_execbench_cases(source, options.run, work, axes)
    else:
        os.chdir(folder := unpack(source, options.run, work))
        if options.site:
            return subprocess.run([sys.executable, "check.py"]).returncode
        cases = kernelbench_com_cases(folder)
    torch.set_grad_enabled(False)
    for case in cases:
        for values in options.values or ["own"]:
            compare(case, values, options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
