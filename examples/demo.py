"""Judges a right and a wrong kernel on the CPU, and two more on a GPU if there is one."""

import json
import subprocess
import sys
from pathlib import Path

ASSAY = [sys.executable, "-m", "assay"]
FOLDER = Path(__file__).parent / "rms_norm"
EXIT_STATUS = {
    "cpu": {"fused_cpp.py": 0, "no_epsilon_cpp.py": 1},
    "cuda": {"fused_cuda.py": 0, "no_scale_cuda.py": 1},
}


def main() -> int:
    print("Preparing. The first time, this builds a bridge to torch.", flush=True)
    diagnosis = subprocess.run([*ASSAY, "doctor", "--prepare", "--json"], stdout=subprocess.PIPE)
    if diagnosis.returncode:
        return subprocess.call([*ASSAY, "doctor"])
    surprises = 0
    for target in json.loads(diagnosis.stdout)["targets"]:
        for name, expected in EXIT_STATUS[target].items():
            arguments = ["judge", "problem.py", name, "--target", target]
            print(f"\n$ assay {' '.join(arguments)}", flush=True)
            surprises += subprocess.call([*ASSAY, *arguments], cwd=FOLDER) != expected
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
