"""Other benchmarks' own files, unchanged, and whether each gets the verdict that it should.

    python benchmarks/other_formats.py REPOSITORIES FOLDER STEP ... [--rules source]

REPOSITORIES holds checkouts named SOL-ExecBench, flashinfer-bench, problems (Tensara's) and
reference-kernels. The same command goes on where it was cut short. All steps but `load` need a GPU.

  load        each Tensara problem and GPU MODE task judges a copy of its reference on its first case
  sol         the PyTorch, Triton and CUDA examples, with traces that SOL-ExecBench's schema must accept
  flashinfer  its example with the tvm-ffi binding, and a solution with the torch binding
  tensara     ten problems, each with a right and a wrong candidate
  gpumode     four tasks, each with a right and a wrong candidate from the repository
  cold        the CUDA rmsnorm example, from a cold command
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
import time
import types
from collections import Counter
from concurrent.futures import as_completed
from contextlib import closing
from pathlib import Path

import assay
from assay.batch.results import read_results
from assay.formats import FORMATS, load_program
from assay.formats.program import LoadContext
from assay.judging.coordinator.local_scheduler import LocalScheduler
from assay.judging.job import Job
from assay.judging.options import Options
from assay.problem import Source

OWN = Path(__file__).resolve().parent / "data" / "for_other_formats"
GPU_MODE_SOLUTIONS = {
    "grayscale_py": ("correct/ref.py", "wrong/empty.py"),
    "histogram_py": ("correct/ref.py", "wrong/empty.py"),
    "matmul_py": ("correct/ref.py", "wrong/low-precision.py"),
    "prefixsum_py": ("correct/ref.py", "wrong/empty.py"),
}

Case = tuple[Path, Path, bool]
"""A problem, a candidate, and whether that is right."""


def sol(options: argparse.Namespace) -> list[Case]:
    examples = options.repositories / "SOL-ExecBench/examples"
    found = [
        path
        for kind in ("pytorch", "triton", "cuda_cpp")
        for path in examples.glob(f"{kind}/*/solution*.json")
    ]
    return [(path.parent, path, True) for path in sorted(found)]


def flashinfer(options: argparse.Namespace) -> list[Case]:
    root = options.repositories / "flashinfer-bench/examples/ffi/Example-FlashInfer-Trace"
    definition, own = root / "definitions/gemm_n4096_k4096.json", options.folder / "gemm_torch.json"
    spec = {
        "language": "cuda",
        "binding": "torch",
        "target_hardware": ["H100"],
        "entry_point": "gemm.cu::run",
    }
    sources = [{"path": "gemm.cu", "content": (OWN / "gemm.cu").read_text()}]
    own.write_text(json.dumps({"name": "wmma", "author": "assay", "spec": spec, "sources": sources}))
    return [(definition, root / "solutions/example_agent_solution.json", True), (definition, own, True)]


def tensara(options: argparse.Namespace) -> list[Case]:
    cases = []
    for right in sorted(OWN.iterdir()):
        if (problem := options.repositories / "problems/problems" / right.stem).is_dir():
            wrong = options.folder / f"wrong-{right.name}"
            wrong.write_text(
                right.read_text()
                .replace("FLAWED = false", "FLAWED = true")
                .replace("FLAWED = False", "FLAWED = True")
            )
            cases += [(problem, right, True), (problem, wrong, False)]
    return cases


def gpumode(options: argparse.Namespace) -> list[Case]:
    tasks = options.repositories / "reference-kernels/problems/pmpp_v2"
    return [
        (tasks / task, tasks / task / "solutions" / name, name.startswith("correct"))
        for task, names in GPU_MODE_SOLUTIONS.items()
        for name in names
    ]


def judge_all(cases: list[Case], options: argparse.Namespace) -> None:
    jobs, out = options.folder / "jobs.jsonl", options.folder / options.rules
    jobs.write_text(
        "".join(json.dumps({"problem": str(each[0]), "candidate": str(each[1])}) + "\n" for each in cases)
    )
    summary = assay.run(jobs, out=out, target="cuda", rules=options.rules, workers=options.workers)
    is_right = {str(candidate): right for _, candidate, right in cases}
    counts = Counter()
    for result in read_results(out):
        counts["right" if is_right[result.candidate] else "wrong", result.status.value] += 1
        name = f"{Path(result.problem).name} {Path(result.candidate).name}"
        story = (
            f"{result.speedup.value:.3g}x {result.figures or ''}" if result.speedup else result.reason[:200]
        )
        print(
            f"{name}: {result.status}, {len(result.workloads)} workloads,",
            f"at home {result.passes_source_rules}. {story}",
        )
    print(*map(str, summary.bad_jobs), f"{dict(counts)} in {summary.seconds:.0f} s", sep="\n")
    check_traces(out / "traces", options)


def check_traces(folder: Path, options: argparse.Namespace) -> None:
    """By each project's own schema. Its package is not imported whole, which would need its GPU libraries."""
    homes = {
        "sol_execbench.core": "SOL-ExecBench/src/sol_execbench/core",
        "flashinfer_bench": "flashinfer-bench/flashinfer_bench",
    }
    sys.modules["sol_execbench"] = types.ModuleType("sol_execbench")
    for package, home in homes.items():
        for name, path in ((package, home), (f"{package}.data", f"{home}/data")):
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__path__ = [str(options.repositories / path)]
    accepted = Counter()
    for path in folder.rglob("*.jsonl"):
        package = "flashinfer_bench" if path.stem.startswith("gemm_n") else "sol_execbench.core"
        for line in path.read_text().splitlines():
            trace = importlib.import_module(f"{package}.data.trace").Trace.model_validate_json(line)
            accepted[package, trace.evaluation.status.value] += 1
    print(f"Traces that their own schema accepts: {dict(accepted)}")


def is_chosen(problem: Path, options: argparse.Namespace) -> bool:
    return any(map(problem.match, options.only))


def as_its_own_candidate(path: Path, settings: Options) -> Job:
    """On its first workload alone."""
    job = Job.from_files(path, path, settings)
    problem = job.problem.model_copy(update={"workloads": job.problem.workloads[:1]})
    if path.name == "def.py":
        first = load_program(problem, LoadContext("cpu", strict=True)).workloads()[0]
        problem = problem.model_copy(update={"selection": (first.id,)})
    text = "".join(FORMATS[problem.format].reference_as_candidate(problem))
    candidate = Source(name="itself.py", text=text)
    return job.model_copy(update={"problem": problem, "candidate": candidate, "extent": "untimed"})


def load(options: argparse.Namespace) -> None:
    problems = sorted((options.repositories / "problems/problems").glob("*/def.py"))
    problems += sorted((options.repositories / "reference-kernels/problems").rglob("task.yml"))
    problems = [path for path in problems if is_chosen(path.parent, options)]
    counts, settings = Counter(), Options(rules=options.rules, timeout=20)
    with closing(LocalScheduler(workers=options.workers)) as pool:
        verdicts = {pool.submit(as_its_own_candidate(path, settings)): path for path in problems}
        for future in as_completed(verdicts):
            path, verdict = verdicts[future], future.result()
            lacks = re.search(r"No module named|required\. Install", verdict.reason)
            counts[path.name, "names a package" if lacks else verdict.status.value] += 1
            if verdict.reason:
                print(
                    f"{path.parent.parent.name}/{path.parent.name}: {verdict.status}. {verdict.reason[:300]}",
                    flush=True,
                )
        print(f"On {pool.devices.target}: {dict(counts)}")


def cold(options: argparse.Namespace) -> None:
    example = options.repositories / "SOL-ExecBench/examples/cuda_cpp/rmsnorm"
    solution = json.loads((example / "solution_cuda.json").read_text())
    for source in solution["sources"]:  # so that no cache has it
        source["content"] += f"\n// {time.time_ns()}\n"
    (options.folder / "rmsnorm.json").write_text(json.dumps(solution))
    command = ["judge", example, options.folder / "rmsnorm.json", "--json", "--rules", options.rules]
    start = time.monotonic()
    verdict = json.loads(
        subprocess.run([sys.executable, "-m", "assay", *command], stdout=subprocess.PIPE).stdout
    )
    seconds, timed = time.monotonic() - start, [each for each in verdict["workloads"] if each["timing"]]
    print(f"{verdict['status']} in {seconds:.1f} s, {len(timed)} workloads timed. {verdict['reason']}")
    print(verdict["speedup"], verdict["builds"], verdict["seconds"], sep="\n")


def main() -> None:
    batches = {step.__name__: step for step in (sol, flashinfer, tensara, gpumode)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("repositories", type=lambda text: Path(text).resolve())
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("steps", nargs="+", choices=["load", *batches, "cold"])
    parser.add_argument("--rules", choices=["strict", "source"], default="strict")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="of the problems to take")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for step in (step for step in (cold, load) if step.__name__ in options.steps):
        step(options)
    cases = [case for name in options.steps if name in batches for case in batches[name](options)]
    if cases := [case for case in cases if is_chosen(case[0], options)]:
        judge_all(cases, options)


if __name__ == "__main__":
    main()
