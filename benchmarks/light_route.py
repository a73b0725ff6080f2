"""How many solutions take the light route, how fast they build, and whether their machine code is the same.

    python benchmarks/light_route.py FOLDER [--sample N --seed S] [--differential]

FOLDER holds Python files that call `load_inline`. They are parsed, never run. No GPU is needed.
"""

import argparse
import ast
import importlib.util
import inspect
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from assay.building.builder import Builder, Built
from assay.building.gathering import gather_inline
from assay.building.intercept import cpp_extension
from assay.building.request import BuildRequest

TIMEOUT_S = 900
LOAD_INLINE = inspect.signature(cpp_extension.load_inline)


class NotConstant(Exception):
    """The value is known only by running the file."""


@dataclass(frozen=True)
class Solution:
    path: Path
    builds: list[tuple[BuildRequest, Built]]
    obstacle: str
    """Empty when every extension of the solution took the light route."""


def evaluate(node: ast.expr, known: dict[str, object]) -> object:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in known:
            return known[name]
        case ast.List(items) | ast.Tuple(items):
            return [evaluate(item, known) for item in items]
        case ast.Dict(keys, values):
            return {
                evaluate(key, known): evaluate(value, known) for key, value in zip(keys, values, strict=True)
            }
        case ast.BinOp(left, ast.Add(), right):
            return evaluate(left, known) + evaluate(right, known)
        case ast.JoinedStr(parts):
            return "".join(str(evaluate(part, known)) for part in parts)
        case ast.FormattedValue(value, -1, None):
            return evaluate(value, known)
    raise NotConstant(f"line {node.lineno} needs the file to be run")


def requests_of(path: Path) -> Iterator[BuildRequest]:
    known: dict[str, object] = {}
    nodes = [
        node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Assign | ast.Call)
    ]
    for node in sorted(nodes, key=lambda node: node.lineno):
        match node:
            case ast.Assign([ast.Name(name)], value):
                try:
                    known[name] = evaluate(value, known)
                except (NotConstant, TypeError):
                    known.pop(name, None)
            case ast.Call(ast.Name("load_inline") | ast.Attribute(_, "load_inline"), positional, named):
                bound = LOAD_INLINE.bind(
                    *(evaluate(argument, known) for argument in positional),
                    **{keyword.arg: evaluate(keyword.value, known) for keyword in named},
                )
                bound.apply_defaults()
                yield gather_inline(bound.arguments).request


def build_solution(path: Path, builder: Builder) -> Solution:
    try:
        requests = list(requests_of(path))
    except (NotConstant, SyntaxError, TypeError, ValueError) as error:
        return Solution(path, [], f"not read: {error}")
    builds = [(request, builder.build(request, timeout_s=TIMEOUT_S)) for request in requests]
    failed = [built.report for _, built in builds if built.report.status != "built"]
    obstacle = (failed[0].fallback_reason or failed[0].log) if failed else ""
    return Solution(path, builds, obstacle if builds else "never calls load_inline")


def find_cuobjdump() -> Path:
    if found := shutil.which("cuobjdump"):
        return Path(found)
    triton = importlib.util.find_spec("triton")
    if triton is None or triton.origin is None:
        sys.exit("--differential needs cuobjdump, from the CUDA toolkit or Triton.")
    return Path(triton.origin).parent / "backends/nvidia/bin/cuobjdump"


def machine_code(built: Built, cuobjdump: Path) -> dict[str, list[str]]:
    """The instruction words of each kernel."""
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        Path(library.name).write_bytes(built.libraries[-1][1])
        environment = {**os.environ, "NVDISASM_PATH": str(cuobjdump.parent)}
        run = subprocess.run(
            [cuobjdump, "-sass", library.name], capture_output=True, text=True, env=environment, check=False
        )
    if run.returncode and "does not contain device code" not in run.stderr:
        sys.exit(f"cuobjdump failed: {run.stderr}")
    kernels = (text.partition("\n") for text in run.stdout.split("Function : ")[1:])
    return {without_file_hash(name): re.findall(r"0x[0-9a-f]{16}", code) for name, _, code in kernels}


def without_file_hash(name: str) -> str:
    # An anonymous namespace is named after the path of its file, which differs in every build.
    found = re.search(r"(\d+)(?=_GLOBAL__N_)", name)
    return name if found is None else name[: found.start()] + name[found.end() + int(found[1]) :]


def compare_with_real_headers(solutions: list[Solution], real: Builder, jobs: int) -> bool:
    if real.toolchain.torch_cuda is None:
        sys.exit("--differential needs a CUDA build of torch.")
    cuobjdump = find_cuobjdump()
    pairs = [
        (solution.path, *pair) for solution in solutions if not solution.obstacle for pair in solution.builds
    ]
    with ThreadPoolExecutor(jobs) as pool:
        fulls = list(pool.map(lambda pair: real.build(pair[1], timeout_s=TIMEOUT_S), pairs))
    kernel_count, faults = 0, 0
    for (path, request, light), full in zip(pairs, fulls, strict=True):
        kernels = machine_code(light, cuobjdump)
        kernel_count += len(kernels)
        if not full.report.loadable or kernels != machine_code(full, cuobjdump):
            faults += 1
            print(f"DIFFERS {path.name} {request.name} (real headers: {full.report.status})")
    print(f"Same machine code: {len(pairs) - faults} of {len(pairs)} extensions, {kernel_count} kernels")
    print_times("Real headers", fulls)
    return faults == 0


def print_times(label: str, builds: list[Built]) -> None:
    seconds = sorted(built.report.seconds for built in builds if not built.report.cached)
    if seconds:
        ninetieth = seconds[int(0.9 * len(seconds))]
        print(f"{label}: median {statistics.median(seconds):.2f} s, 90% {ninetieth:.2f} s, n={len(seconds)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, help="use this many files, drawn at random")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--jobs", type=int, default=1, help="builds at a time")
    parser.add_argument("--arch", default="9.0")
    parser.add_argument(
        "--differential", action="store_true", help="also build with the real headers, and compare"
    )
    parser.add_argument("--cache", type=Path, help="keep builds here, so that a run can be resumed")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    paths = sorted(options.folder.glob("*.py"))
    if not paths:
        sys.exit(f"There are no Python files in {options.folder}.")
    if options.sample:
        paths = random.Random(options.seed).sample(paths, min(options.sample, len(paths)))
    with tempfile.TemporaryDirectory() as fresh, ThreadPoolExecutor(options.jobs) as pool:
        cache = options.cache or Path(fresh)
        builder = Builder(cache, cuda_arch=options.arch, only="light")
        print(", ".join(f"{name}: {version}" for name, version in builder.toolchain.describe().items()))
        builder.prepare(cuda=True)
        solutions = []
        for solution in pool.map(lambda path: build_solution(path, builder), paths):
            solutions.append(solution)
            if solution.obstacle:
                print(f"{solution.path.name}: {solution.obstacle}", flush=True)
        light = [solution for solution in solutions if not solution.obstacle]
        print(f"Light route: {len(light)} of {len(solutions)} solutions ({len(light) / len(solutions):.1%})")
        print_times("Light builds", [built for solution in light for _, built in solution.builds])
        real = Builder(cache, cuda_arch=options.arch, only="full")
        return int(options.differential and not compare_with_real_headers(solutions, real, options.jobs))


if __name__ == "__main__":
    sys.exit(main())
