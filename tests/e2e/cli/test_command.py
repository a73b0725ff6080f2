import contextlib
import functools
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.judging import ITSELF, RELU, candidate, descendants
from support.servers import wait_until

from assay.cli import main

pytestmark = pytest.mark.slow

ASSAY = [sys.executable, "-m", "assay"]


def run(*arguments, **environment):
    finished = subprocess.run(
        [*ASSAY, *map(str, arguments)], capture_output=True, text=True, env={**os.environ, **environment}
    )
    assert "Traceback" not in finished.stderr
    return finished


def judge(*arguments, run=run, **environment):
    return run("judge", *arguments, "--target", "cpu", "--time-budget", "0", **environment)


@pytest.fixture
def run_here(monkeypatch, capsys):
    """Saves importing torch, where the test does not depend on the process or its environment."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["assay", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run


def test_help_imports_neither_torch_nor_the_judge():
    log = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "assay", "--help"], capture_output=True, text=True
    )
    modules = {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}
    assert "judge" in log.stdout
    assert "typer" in modules
    assert not modules & {"torch", "pydantic", "assay.judging"}


def test_files_may_have_any_name_and_encoding(tmp_path, run_here):
    folder = tmp_path / "my kernels"
    folder.mkdir()
    problem_file, candidate_file = folder / "19_ReLU (new).py", folder / "2 tries.py"
    problem_file.write_bytes(b"\xef\xbb\xbf" + RELU.replace("\n", "\r\n").encode())
    candidate_file.write_bytes(
        candidate("print('noise')\nreturn x.relu()").replace("\n", "\r\n").encode("utf-16")
    )
    finished = judge(problem_file, candidate_file, "--json", "--set", "rows=5", run=run_here)
    verdict = json.loads(finished.stdout)
    assert (finished.returncode, verdict["schema"], verdict["status"]) == (0, 1, "accepted")
    assert verdict["workloads"][0]["inputs"] == ["float32[5, 257]"]


def test_a_refusal_exits_with_1_and_its_replay_command_gives_the_same_evidence(cpu, run_here):
    first = judge(*cpu.write(RELU, candidate("x.clone()")), "--json", "--set", "cols=99", run=run_here)
    verdict = json.loads(first.stdout)
    again = json.loads(run_here(*shlex.split(verdict["replay"])[1:], "--json").stdout)
    assert first.returncode == 1
    assert verdict["evidence"]["probe"] == "signed"
    assert again["evidence"] == verdict["evidence"]


def test_a_candidates_text_is_shown_as_text(cpu, run_here):
    shouting = candidate(r"print('\x1b[2Jcleared'); raise ValueError('[bold red]\x1b]0;title\x07[/]')" + "\n")
    shown = judge(*cpu.write(RELU, shouting), run=run_here).stdout
    assert "\x1b" not in shown
    assert r"[bold red]\x1b]0;title\x07[/]" in shown
    assert r"\x1b[2Jcleared" in shown


def test_json_stands_alone_on_stdout_and_an_ascii_locale_changes_nothing(cpu):
    files = cpu.write(RELU, candidate("print('noise'); raise ValueError('größe')\n"))
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "größe" in json.loads(judge(*files, "--json", **plain).stdout)["reason"]
    assert "ValueError" in judge(*files, **plain).stdout


def test_a_broken_reference_exits_with_3(cpu, run_here):
    finished = judge(*cpu.write(RELU.replace("torch.relu", "torch.rule"), ITSELF), run=run_here)
    assert finished.returncode == 3
    assert "The reference fails. problem.py:11: AttributeError" in finished.stdout


def test_a_cache_that_cannot_be_written_gives_a_verdict_and_one_warning(cpu):
    (cpu.folder / "a-file").touch()
    finished = judge(*cpu.write(RELU, ITSELF), "--json", ASSAY_CACHE_DIR=str(cpu.folder / "a-file" / "cache"))
    assert finished.returncode == 0
    assert [warning["id"] for warning in json.loads(finished.stdout)["warnings"]].count(
        "cache-unwritable"
    ) == 1


def test_a_machine_without_a_compiler_is_named_as_the_cause(cpu):
    finished = judge(*cpu.write(RELU, ITSELF), PATH=str(cpu.folder), CXX="")
    assert finished.returncode == 3
    assert "C++ compiler" in finished.stdout


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_command(cpu, number):
    def is_spinner(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/comm").read_text() == "spinner\n"

    hangs = candidate("open('/proc/self/comm', 'w').write('spinner')\nwhile True: pass")
    command = [*ASSAY, "judge", *cpu.write(RELU, hangs), "--target", "cpu"]
    # A shell makes its background jobs ignore Ctrl-C.
    heed_interrupt = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_interrupt) as process:
        wait_until(lambda: any(map(is_spinner, descendants(process.pid))), 120)
        children = descendants(process.pid)
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode in (130, -signal.SIGKILL)
    wait_until(lambda: not any(map(running, children)))


def test_the_doctor_tries_each_target(run_here):
    finished = run_here("doctor", "--json")
    diagnosis = json.loads(finished.stdout)
    states = {finding["id"]: finding["state"] for finding in diagnosis["findings"]}
    assert finished.returncode == 0
    assert "cpu" in diagnosis["targets"]
    assert (states["cuda"] == "missing") == ("cuda" not in diagnosis["targets"])
    assert states["resource-limits"] == "ok"
    assert (states["pytorch"], states["pyptx"]) == ("ok", "missing")
    assert states.keys() >= {
        "cute",
        "cutlass",
        "cupy",
        "gluon",
        "helion",
        "nvrtc",
        "thunderkittens",
        "tilelang",
    }
