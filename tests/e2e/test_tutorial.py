"""Follows docs/tutorial.md: saves its files, runs its commands, and compares what they print with the page.

On the page, a `console` block is one command and its output, an `sh` block is commands whose output is not
shown, and any other block is a file that is named in its first line.

To write fresh output into the page, run this file as a script on a quiet machine.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from assay.cli import main

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"
GPU_HEADING = "## 7. On a GPU"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SEED = re.compile(r"(?<=--seed )[0-9a-f]{32}")

# What depends on the machine, the seed or a measured time.
VARYING = [
    r"^ *(sandbox|judged|warning) .*",
    r"^.*(\||\+-|FLOP a byte).*",  # the roofline chart
    r"(?<=workload forward, on ).*",
    r"from the cache|\d\S* (ns|µs|ms|s)\b",
    r"\d\S* \w*/s",
    r"Too noisy to tell from|[\d.]+x\b|[\d.]+ to [\d.]+|\d+%(?! interval)",
    r"(?<=Bound by )\w+",
    r"[\d,]+(?= calls)",
    r"(?<=output)\[\d+, \d+\] is \S+ expected \S+ ± \S+\s+[\d,]+",
    r"(?<=rows=)\d+|(?<=width=)\d+",
    r"█+|\b(faster|slower|same|unclear)\b",
    SEED.pattern,
]


@dataclass
class Step:
    command: str
    shown: str
    exit_status: int
    printed: str


def blocks(text):
    return [(found[1], found[2]) for found in BLOCK.finditer(text)]


def follow(page_blocks, folder, run_assay):
    """Does what a reader would, and yields a step for each command."""
    seed = ""
    for language, body in page_blocks:
        first_line, _, rest = body.partition("\n")
        if language not in ("console", "sh"):
            (folder / first_line.split()[-1]).write_text(body)
            continue
        is_shown = language == "console"
        for command in [first_line.removeprefix("$ ")] if is_shown else body.splitlines():
            # The reader copies the replay command from their own output.
            program, *arguments = shlex.split(SEED.sub(seed, command))
            if program == "assay":
                exit_status, printed = run_assay(arguments)
            else:
                exit_status, printed = run_program([program, *arguments], folder)
            seed = found[0] if (found := SEED.search(printed)) else seed
            yield Step(command, rest if is_shown else "", exit_status, printed)


def run_program(arguments, folder):
    done = subprocess.run(arguments, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8")
    return done.returncode, done.stdout


def stable_lines(output):
    for pattern in VARYING:
        output = re.sub(pattern, "…", output, flags=re.MULTILINE)
    return [" ".join(line.split()) for line in output.splitlines()]


def evidence(step):
    return step.printed.partition("checks  ")[0]


@pytest.fixture
def run_assay(tmp_path, monkeypatch, capsys):
    """Calls the command's entry point in this process, so that torch is not imported for each command."""
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["assay", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().out

    return run


def test_the_cpu_steps_print_what_the_page_shows(tmp_path, run_assay):
    cpu_part, _ = PAGE.read_text().split(GPU_HEADING)

    steps = list(follow(blocks(cpu_part), tmp_path, run_assay))
    wrong, replay, _edit, right, profile, _folder, _copy, fast, compared = steps

    assert [step.exit_status for step in steps] == [1, 1, *[0] * 7], [step.printed for step in steps]
    for step in (wrong, right, profile, fast, compared):
        assert step.shown
        # Joined, since the width of a number can move a line break.
        printed = " ".join(stable_lines(step.printed))
        missing = [line for line in stable_lines(step.shown) if line not in printed]
        assert not missing, f"The page is out of date. `{step.command}` now prints:\n{step.printed}"
    assert replay.command in wrong.shown.splitlines()
    assert "expected" in evidence(wrong)
    assert evidence(replay) == evidence(wrong)


@pytest.mark.gpu
def test_the_gpu_step_is_accepted_and_profiled(tmp_path, run_assay):
    cpu_part, gpu_part = PAGE.read_text().split(GPU_HEADING)
    problem = blocks(cpu_part)[0]

    verdict, profile = follow([problem, *blocks(gpu_part)], tmp_path, run_assay)

    assert verdict.exit_status == 0, verdict.printed
    assert "on the device" in verdict.printed
    assert profile.exit_status == 0, profile.printed
    assert "rms_norm_kernel" in profile.printed
    assert "occupancy" in profile.printed


def refresh_page():
    """Each command gets a process of its own, so that the times are those that a reader sees."""
    page = PAGE.read_text()
    cpu_part, _ = page.split(GPU_HEADING)
    with tempfile.TemporaryDirectory() as folder:

        def run_command(arguments):
            return run_program([sys.executable, "-m", "assay", *arguments], folder)

        steps = list(follow(blocks(cpu_part), Path(folder), run_command))
    shown = (step for step in steps if step.shown)

    def refreshed(block):
        if block[1] != "console":
            return block[0]
        step = next(shown)
        lines = [f"$ {step.command}", *(line.rstrip() for line in step.printed.splitlines())]
        return "\n".join(["```console", *lines, "```"])

    PAGE.write_text(SEED.sub(SEED.search(steps[0].printed)[0], BLOCK.sub(refreshed, page)))


if __name__ == "__main__":
    refresh_page()
