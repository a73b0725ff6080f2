"""Compares one kernelbench.com solution with its reference, with torch alone. It needs a GPU.

    python benchmarks/without_assay.py FOLDER RUN [--values KIND[=N]] [--input I] [--site]

FOLDER is a copy of Infatoshi/kernelbench.com, and RUN is a glob for a run's name.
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
from pathlib import Path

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
    "ties": lambda x, _: torch.randint_like(x, 4),
    "large-ends": with_large_ends,
    "end-of-memory": at_end_of_memory,
}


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


@torch.no_grad()
def compare(options: argparse.Namespace) -> None:
    reference, shapes, solution = map(importlib.import_module, ("reference", "shapes", "solution"))
    for shape in getattr(shapes, "CHECK_SHAPES", shapes.SHAPES):
        for name, size in shape.items():
            setattr(reference, name if hasattr(reference, name) else name.upper(), size)
        torch.manual_seed(0)
        models = [each.Model(*reference.get_init_inputs()).cuda().eval() for each in (reference, solution)]
        models[1].load_state_dict(models[0].state_dict())
        for values in options.values or ["own"]:
            kind, _, number = values.partition("=")
            inputs = [each.cuda() for each in reference.get_inputs()]
            for at in options.input or range(len(inputs[:1])):
                inputs[at] = VALUES[kind](inputs[at], float(number or 1))
            expected, actual = (
                named(model(*inputs) if inputs else module.run(*shape.values(), 0, model=model))
                for module, model in zip((reference, solution), models, strict=True)
            )
            for name, want in expected.items():
                if want.dtype is torch.int64 and inputs:
                    found = describe_indices(inputs[0], expected["output 0"], actual[name])
                else:
                    found = describe(want, actual.get(name))
                print(shape, values, f"{name}: {found}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("run")
    parser.add_argument("--values", action="append", help=f"one of {', '.join(VALUES)}. Repeatable")
    parser.add_argument("--input", action="append", type=int, help="the input that gets them. Default: 0")
    parser.add_argument("--site", action="store_true", help="run the site's own check.py instead")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "without-assay")
    options = parser.parse_args()
    folder = unpack(options.folder.resolve(), options.run, options.work.resolve())
    os.chdir(folder)
    if options.site:
        return subprocess.run([sys.executable, "check.py"]).returncode
    sys.path.insert(0, str(folder))
    compare(options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
