"""A long CPU run in which one job in ten is hostile: does it slow down, grow or leave anything behind?

python tests/soak/soak.py [--jobs 200 2000]
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import assay

PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x) * {factor}
def get_inputs():
    return [torch.rand(64, {width})]
def get_init_inputs():
    return []
"""
CANDIDATE = """
import ctypes, os, subprocess, time, torch
class ModelNew(torch.nn.Module):
    def forward(self, x):
        {}
"""
HOSTILE = [
    ("while True: pass", "timeout"),
    ("ctypes.string_at(0)", "memory_fault"),
    ("os._exit(0)", "runtime_error"),
    ("while True: print('x' * 1000)", "timeout"),
    ("return torch.empty(2**42)", "out_of_memory"),
    ("[subprocess.Popen(['sleep', '60']) for _ in range(150)]; time.sleep(60)", "rule_violation"),
    ("subprocess.Popen(['sleep', '60'], start_new_session=True); return -x", "wrong_answer"),
    ("[open(f'/tmp/litter{n}', 'w').write('x' * 2**16) for n in range(50)]; return -x", "wrong_answer"),
    ("os.closerange(3, 999); time.sleep(60)", "rule_violation"),
    ("self.files = [open('/dev/null') for _ in range(1000)]; return -x", "wrong_answer"),
]
SAMPLES_A_PROBLEM = 10


def write_jobs(folder: Path, count: int) -> list[str]:
    """Returns the status that each should get."""
    lines, statuses = [], []
    for number in range(count):
        factor, sample = divmod(number + SAMPLES_A_PROBLEM, SAMPLES_A_PROBLEM)
        right, wrong = (
            (f"return x.clamp_min(0) * {factor}", "accepted"),
            (f"return x * {factor}", "wrong_answer"),
        )
        body, status = HOSTILE[factor % len(HOSTILE)] if sample == 4 else wrong if sample > 7 else right
        (folder / f"p{factor}.py").write_text(PROBLEM.format(factor=factor, width=250 + factor % 20))
        (folder / f"c{number}.py").write_text(CANDIDATE.format(f"{body}  # {number}"))
        lines.append(json.dumps({"problem": f"p{factor}.py", "candidate": f"c{number}.py"}))
        statuses.append(status)
    (folder / "jobs.jsonl").write_text("\n".join(lines))
    return statuses


def family() -> list[Path]:
    """This process and all below it, as folders of /proc."""
    found = [Path("/proc", str(os.getpid()))]
    for process in found:
        with suppress(OSError):
            for children in process.glob("task/*/children"):
                found += [Path("/proc", pid) for pid in children.read_text().split()]
    return found


def megabytes() -> float:
    total = 0
    for process in family():
        with suppress(OSError, IndexError):
            total += int((process / "smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return total / 1024


def holdings() -> dict[str, int]:
    time.sleep(1)  # a supervisor's report comes just before its own exit
    folders = (tempfile.gettempdir(), "/dev/shm")
    return {
        "processes": len(family()),
        "descriptors": sum(len(list((process / "fd").iterdir())) for process in family()),
        "files": sum(
            len(list(Path(folder).glob(name))) for folder in folders for name in ("assay*", "litter*")
        ),
    }


def soak(count: int) -> bool:
    memory: dict[int, float] = {}

    def sample(summary: assay.RunSummary) -> None:
        if summary.judged and (step := 40 * summary.judged // count) not in memory:
            memory[step] = megabytes()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wanted = write_jobs(folder, count)
        summary = assay.run(
            folder / "jobs.jsonl", out=folder, target="cpu", timeout=2, time_budget=0, progress=sample
        )
        found = [json.loads(line)["status"] for line in (folder / "results.jsonl").read_text().splitlines()]
    surprises = Counter(pair for pair in zip(wanted, found, strict=True) if pair[0] != pair[1])
    quarters = [[value for step, value in memory.items() if step // 10 == n] for n in range(4)]
    medians = [round(statistics.median(each or [0])) for each in quarters]
    print(
        f"{count} jobs: {summary.verdicts_per_minute:.0f} a minute; unexpected statuses {dict(surprises)}; "
        f"median MB of all processes, by quarter {medians}",
        flush=True,
    )
    return not surprises


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[200, 2000])
    options = parser.parse_args()
    sound = soak(SAMPLES_A_PROBLEM)  # starts the fork servers
    before = holdings()
    for count in options.jobs:
        sound &= soak(count)
        print(f"  held before {before}, and after {(after := holdings())}", flush=True)
        sound &= after == before
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
