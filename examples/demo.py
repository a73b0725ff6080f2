"""Judges a right and a wrong kernel on every target that this machine has.

Exits with 1 if a verdict is not the expected one.
"""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import assay
from assay.cli.display.verdict import show_verdict

# For each target: the problem, the candidate, and the status that the candidate must get.
EXAMPLES = {
    "cpu": [
        ("rms_norm/problem.py", "rms_norm/fused_cpp.py", "accepted"),
        ("rms_norm/problem.py", "rms_norm/no_epsilon_cpp.py", "wrong_answer"),
    ],
    "cuda": [
        ("rms_norm/problem.py", "rms_norm/fused_cuda.py", "accepted"),
        ("rms_norm/problem.py", "rms_norm/no_scale_cuda.py", "wrong_answer"),
    ],
    "aarch64": [
        ("axpy/problem.c", "axpy/neon.s", "accepted"),
        ("axpy/problem.c", "axpy/no_tail.s", "wrong_answer"),
    ],
}


def ready_targets() -> list[str]:
    print("Checking this machine. The first time, this also does the one-off builds.", flush=True)
    doctor = [sys.executable, "-m", "assay", "doctor"]
    diagnosis = subprocess.run([*doctor, "--prepare", "--json"], stdout=subprocess.PIPE)
    if diagnosis.returncode:
        subprocess.run(doctor)  # says what is missing, and how to get it
        sys.exit(diagnosis.returncode)
    targets: list[str] = json.loads(diagnosis.stdout)["targets"]
    return targets


def show_examples(targets: list[str]) -> int:
    """Returns the exit status."""
    failures = [f"There is no example for the {name} target." for name in targets if name not in EXAMPLES]
    for target, examples in EXAMPLES.items():
        if target not in targets:
            print(f"\nSkipping the {target} target. `assay doctor` says what it needs.")
            continue
        for problem, candidate, expected in examples:
            print(f"\n$ assay judge {problem} {candidate} --target {target}", flush=True)
            # In this process and not through the command, so that torch is imported only once.
            verdict = assay.judge(problem, candidate, target=target)
            show_verdict(verdict, Path(candidate).name)
            if verdict.status != expected:
                failures.append(f"{candidate} got {verdict.status}, but should get {expected}.")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    with contextlib.chdir(Path(__file__).parent):
        sys.exit(show_examples(ready_targets()))
