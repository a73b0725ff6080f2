"""The seconds from a cold `assay run` on 100,000 jobs to its first verdict, and again when it resumes.

python benchmarks/many_jobs.py FOLDER

The jobs are 500 candidates of 3.6 kB for each of 200 problems: as files, inline, and inline in Parquet.
"""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow
import pyarrow.parquet

JOBS, PROBLEMS = 100_000, 200
PROBLEM = "import torch\ndef inputs(): return [torch.randn(8, {})]\ndef reference(x): return x.relu()\n"
CANDIDATE = "def kernel(x):\n    return x.clamp_min(0)  # {}\n" + "# as long as what a model writes\n" * 108


def write_jobs(folder: Path) -> list[Path]:
    inline, paths = [], []
    for number in range(JOBS):
        texts = {"problem": PROBLEM.format(8 + number % PROBLEMS), "candidate": CANDIDATE.format(number)}
        names = {"problem": f"problem_{number % PROBLEMS}.py", "candidate": f"candidate_{number}.py"}
        for side, name in names.items():
            (folder / name).write_text(texts[side])
        inline.append({f"{side}_text": text for side, text in texts.items()})
        paths.append(names)
    for name, rows in (("files.jsonl", paths), ("inline.jsonl", inline)):
        with (folder / name).open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(inline), folder / "inline.parquet")
    return [folder / name for name in ("files.jsonl", "inline.jsonl", "inline.parquet")]


def seconds_to_a_verdict(jobs: Path, out: Path) -> float:
    def count() -> int:
        return sum(file.read_bytes().count(b"\n") for file in out.glob("results.jsonl"))

    before, start = count(), time.monotonic()
    command = [sys.executable, "-m", "assay", "run", jobs, "--out", out, "--target", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while count() == before:
            if run.poll() is not None:
                sys.exit(run.stderr.read())
            time.sleep(0.05)
        seconds = time.monotonic() - start
        run.send_signal(signal.SIGTERM)
    return seconds


def main(name: str) -> None:
    folder = Path(name)
    folder.mkdir(parents=True, exist_ok=True)
    for jobs in write_jobs(folder):
        shutil.rmtree(folder / "out", ignore_errors=True)
        first, resumed = (seconds_to_a_verdict(jobs, folder / "out") for _ in range(2))
        print(f"{jobs.name}, {jobs.stat().st_size / 1e6:.0f} MB: {first:.1f} s, resumed {resumed:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
