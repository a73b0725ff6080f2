"""A stall, a memory blow-up and an error, each planted among 200 definitions, with g++, clang and nvcc.

python benchmarks/bisection.py
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import assay

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from support.planted_sources import COMPILERS, PLACE, PLANTS, source


def is_found(folder: Path, compiler: str, failure: str) -> bool:
    helper, planted, light, heavy = PLANTS[failure]
    path = folder / ("big.cu" if compiler == "nvcc" else "big.cpp")
    path.write_text(source(helper, planted, "__device__" if compiler == "nvcc" else ""))
    accepted, candidate = (f"{COMPILERS[compiler]} {flag} {{}}" for flag in (light, heavy))
    limits = {"timeout": 3, "memory": "4G"} if failure == "timeout" else {"timeout": 60, "memory": "400M"}
    start = time.monotonic()
    found = assay.bisect(path, accepted=accepted, candidate=candidate, out=folder / "out", **limits)
    seconds = time.monotonic() - start
    if found.status != "found":
        print(f"{compiler}, {failure}: {found.reason}")
        return False
    searching = sum(attempt.role not in ("reduce", "stage") for attempt in found.attempts)
    script_agrees = subprocess.run(["./interesting.sh"], cwd=folder / "out").returncode == 0
    print(
        f"{compiler}, {found.failure}: {found.boundary.definition} after {searching} attempts, "
        f"{len(found.attempts)} in all, {seconds:.0f} s; kept {found.reproducer.definitions}; "
        f"stage: {found.stage}; the test script agrees: {script_agrees}",
        flush=True,
    )
    return script_agrees and (found.failure, found.boundary.first_failing_prefix) == (failure, PLACE)


def main() -> int:
    results = []
    for compiler, failure in itertools.product(COMPILERS, PLANTS):
        with tempfile.TemporaryDirectory() as folder:
            results.append(is_found(Path(folder), compiler, failure))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
