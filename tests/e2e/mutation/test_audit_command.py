import json
import signal
import subprocess

import pytest
from support.audit_files import SOFTMAX, SOFTMAX_CPP, inline
from support.judging import RELU, Bench, candidate, command_line, descendants, problem, run_command
from support.servers import COMMAND, wait_until

MUTANTS, BEFORE_THE_SIGNAL = 9, 2


def arguments(files, out, *flags):
    return ["audit", *files, f"--out={out}", "--target=cpu", f"--limit={MUTANTS}", "--workers=1", *flags]


def finish(files, out):
    summary = json.loads(run_command(*arguments(files, out, "--json")).stdout)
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
    with subprocess.Popen(
        [*COMMAND, *arguments(files, tmp_path)], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            wait_until(
                lambda: journal.exists() and journal.read_text().count('"trial"') >= BEFORE_THE_SIGNAL, 240
            )
            started = descendants(process.pid)
            process.send_signal(number)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    wait_until(lambda: not any(map(command_line, started)), 20)
    with journal.open("a") as torn:
        torn.write('{"schema": 1, "key": "')
    kept, matrix = finish(files, tmp_path)
    assert BEFORE_THE_SIGNAL <= kept < len(matrix)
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
    finished = run_command(*arguments(cpu.write(*texts), cpu.folder / "audit"))
    assert (finished.returncode, "%" in finished.stdout) == (status, False)
    assert message in finished.stdout
