import json
import signal
import subprocess
import sys
import time

import pytest
from support.audit_files import SOFTMAX, SOFTMAX_CPP, inline
from support.judging import RELU, Bench, candidate, command_line, descendants, problem


def command(files, out, *flags):
    return [sys.executable, "-m", "assay", "audit", *map(str, files), f"--out={out}", "--target=cpu", *flags]


def run(*arguments):
    finished = subprocess.run(command(*arguments), capture_output=True, text=True)
    assert "Traceback" not in finished.stderr
    return finished


def finish(files, out):
    summary = json.loads(run(files, out, "--json").stdout)
    rows = summary["problems"][0]["mutants"]
    return summary["kept"], {row["id"]: (row["fate"], sorted(row["killed_by"])) for row in rows}


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    files = Bench(folder, "cpu").write(SOFTMAX, inline(SOFTMAX_CPP))
    return files, finish(files, folder / "audit")[1]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=lambda number: number.name)
def test_an_interrupted_cpp_audit_ends_with_the_same_matrix(uninterrupted, tmp_path, number):
    files, expected = uninterrupted
    journal = tmp_path / "journal.jsonl"
    with subprocess.Popen(command(files, tmp_path), stderr=subprocess.PIPE, text=True) as process:
        while not journal.exists() or journal.read_text().count('"trial"') < 8:
            assert process.poll() is None
            time.sleep(0.02)
        started = descendants(process.pid)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    deadline = time.monotonic() + 20
    while any(map(command_line, started)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    with journal.open("a") as torn:
        torn.write('{"schema": 1, "key": "')
    kept, matrix = finish(files, tmp_path)
    assert 8 <= kept < len(matrix)
    assert matrix == expected
    assert finish(files, tmp_path) == (len(matrix), expected)


@pytest.mark.parametrize(
    ("texts", "status", "message"),
    [
        ((problem("x.clone()"), candidate("x.clone()")), 0, "nothing to mutate"),
        ((RELU, candidate("x * 2")), 1, "fails on the problem's own inputs"),
        ((problem("x * 0"), candidate("x * 0")), 3, "fixed answer"),
    ],
)
def test_without_a_score_there_is_a_message(cpu, texts, status, message):
    finished = run(cpu.write(*texts), cpu.folder / "audit")
    assert (finished.returncode, "%" in finished.stdout) == (status, False)
    assert message in finished.stdout
