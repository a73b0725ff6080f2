"""Tensara's own problems through its engine's routes, with a right and a wrong CUDA solution. Needs a GPU.

python benchmarks/tensara_engine.py PROBLEMS GPU [NAME ...]
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import httpx
from lib.steps import BENCHMARKS, start_server


def ends_as_wanted(url: str, problem: Path, code: str, wanted: str) -> bool:
    body = {
        "solution_code": code,
        "problem": problem.name,
        "problem_def": (problem / "def.py").read_text(),
        "language": "cuda",
    }
    start = time.monotonic()
    answer = httpx.post(url, json=body, timeout=600, trust_env=False).raise_for_status()
    events = [json.loads(frame.removeprefix("data: ")) for frame in answer.text.split("\n\n") if frame]
    statuses = [status for status, _ in itertools.groupby(event["status"] for event in events)]
    outcome = {
        key: value for key, value in events[-1].items() if key.startswith(("avg_", "debug", "message"))
    }
    print(
        f"{problem.name} {httpx.URL(url).path}, {time.monotonic() - start:.1f} s:",
        *statuses,
        outcome,
        flush=True,
    )
    return statuses[-1] == wanted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="the folder problems of tensara/problems")
    parser.add_argument("gpu", help="as in the routes, such as H100")
    parser.add_argument("names", nargs="*", default=["relu", "softmax", "matrix-vector"])
    options, outcomes = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        server, url = start_server(Path(folder), "--target", "cuda")
        try:
            for name in options.names:
                right = (BENCHMARKS / "data" / "for_other_formats" / f"{name}.cu").read_text()
                for route, code, wanted in (
                    ("checker", right, "CHECKED"),
                    ("benchmark", right, "BENCHMARKED"),
                    ("sample", right, "PASSED"),
                    ("checker", right.replace("FLAWED = false", "FLAWED = true"), "WRONG_ANSWER"),
                ):
                    address = f"{url}/{route}-{options.gpu}"
                    outcomes.append(ends_as_wanted(address, options.problems / name, code, wanted))
        finally:
            server.terminate()
            server.wait()
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
