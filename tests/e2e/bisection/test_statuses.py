import hashlib
import json
import signal
import subprocess
from pathlib import Path

import pytest
from support.judging import command_line, run_command
from support.servers import COMMAND, wait_until

import assay

TEXT = "".join(f"def d{n}: {'bad' if n == 6 else 'good'}\n" for n in range(1, 11))
FAILS = "! grep -q bad {}"


@pytest.fixture(autouse=True)
def _source(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)


def words(candidate, *flags, source="a.txt", accepted="true {}"):
    split = ["--split", r"^def (\w+)"] if source == "a.txt" else []
    return [
        "bisect",
        source,
        "--accepted",
        accepted,
        "--candidate",
        candidate,
        "--out",
        "out",
        *split,
        *flags,
    ]


def bisect(candidate, **options):
    return assay.bisect("a.txt", candidate=candidate, **{"out": "out", "split": r"^def (\w+)", **options})


def report():
    return json.loads(Path("out/report.json").read_text())


def is_running(mark):
    return any(command_line(each.name).startswith(b"sleep\0" + mark) for each in Path("/proc").glob("[0-9]*"))


def test_the_report_and_the_attempts_as_they_end():
    done = subprocess.run([*COMMAND, *words(FAILS, "--json")], capture_output=True, text=True)
    found = json.loads(done.stdout)
    assert (done.returncode, found, found["complete"], found["reproduced"]) == (0, report(), True, True)
    assert found["boundary"] == {
        "completed_prefix": 5,
        "first_failing_prefix": 6,
        "definition": "d6",
        "line": 6,
    }
    assert found["sha256"]["source"] == hashlib.sha256(TEXT.encode()).hexdigest()
    assert [each["role"] for each in found["attempts"][:3]] == ["control", "control", "search"]
    assert len(done.stderr.splitlines()) == len(found["attempts"])
    assert Path("out/reproducer.txt").read_text() == "def d6: bad\n"


@pytest.mark.parametrize(
    ("arguments", "status", "exit_status", "message"),
    [
        (words("true {}"), "not_reproduced", 0, "Not reproduced"),
        (words(FAILS, accepted="echo 'error: no' >&2; false {}"), "control_failed", 3, "gives an error (no)"),
        (words("false {}"), "inconclusive", 1, "without any definition too"),
        (words(FAILS, accepted="grep -q d10 {}"), "inconclusive", 1, "does not build the first 6"),
        (words(FAILS, source="empty.cu"), "error", 2, "empty.cu is empty"),
        (words(FAILS, source="missing.cu"), "error", 2, "No such file"),
        (words("no-such-cc -c {}"), "error", 3, "needs no-such-cc, which was not found"),
        (words("cd . && no-such-cc {}"), "error", 3, "no-such-cc: not found"),
        (words(FAILS, "--split", "("), "error", 2, "not a regular expression"),
        (words(FAILS, "--pin", "x.h"), "error", 2, "matches no dependency"),
    ],
)
def test_each_status_has_its_message_and_its_report(arguments, status, exit_status, message):
    Path("empty.cu").write_text("\n")
    done = run_command(*arguments)
    assert (done.returncode, report()["status"]) == (exit_status, status)
    assert message in done.stdout + done.stderr
    assert message in report()["reason"]


def test_a_boundary_that_does_not_repeat_is_flaky():
    found = bisect("n=$(wc -l < {}); [ $n -lt 6 ] || [ -e seen$n ] || { touch seen$n; false; }")
    assert (found.status, found.complete, found.reproducer) == ("flaky", False, None)


def test_only_the_original_kind_of_failure_counts():
    found = bisect("grep -q bad {} && kill -SEGV $$; ! grep -q d4 {}", accepted="true {}")
    assert (found.failure, found.boundary.completed_prefix, found.boundary.definition) == ("crash", 3, "d6")
    assert [note.id for note in found.warnings] == ["wide-boundary"]


def test_memory_is_counted_over_the_whole_tree_and_no_process_outlives_its_attempt():
    hog = f"setsid {COMMAND[0]} -c 'import time; x = b\"x\" * (60 << 20); time.sleep(91)'"
    found = bisect(f"(setsid sleep 91.5 &); if grep -q bad {{}}; then ({hog} &); {hog}; fi", memory="100M")
    assert (found.failure, found.boundary.definition, is_running(b"91.5")) == ("out_of_memory", "d6", False)
    assert found.attempts[0].peak_memory_bytes > 100 << 20


@pytest.mark.parametrize(
    ("interruption", "status"), [(signal.SIGINT, "interrupted"), (signal.SIGKILL, "running")]
)
def test_it_resumes_after_an_interruption(interruption, status):
    mark = f"92.{int(interruption)}"
    arguments = words(f"echo >> runs; [ $(wc -l < runs) = 3 ] && sleep {mark}; {FAILS}")
    with subprocess.Popen(
        [*COMMAND, *arguments], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: is_running(mark.encode()), seconds=60)
        with pytest.raises(assay.UsageError, match="Another run"):
            bisect(FAILS)
        process.send_signal(interruption)
    wait_until(lambda: not is_running(mark.encode()), seconds=60)
    before = report()
    assert (before["status"], before["complete"], len(before["attempts"])) == (status, False, 3)
    assert run_command(*arguments).returncode == 0
    attempts = report()["attempts"]
    assert attempts[:3] == before["attempts"]
    assert len(Path("runs").read_text()) == 1 + sum(each["side"] == "candidate" for each in attempts)


def test_a_search_by_another_version_of_assay_is_resumed():
    first = bisect(FAILS)
    stored = report()
    stored["sha256"]["assay"] = "0" * 64
    Path("out/report.json").write_text(json.dumps(stored))
    new_attempts = []
    assert (bisect(FAILS, progress=new_attempts.append), new_attempts) == (first, [])


def test_the_budget_ends_a_search_without_calling_the_cut_attempt_a_stall():
    found = bisect("sleep 30; true {}", budget=0.5)
    assert (found.status, found.attempts, found.reproduced) == ("out_of_budget", (), False)


def test_the_folder_of_another_search_is_never_written_to():
    Path("tool.sh").write_text('! grep -q bad "$1"')
    bisect("sh tool.sh {}")
    kept = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    Path("tool.sh").write_text("false")
    with pytest.raises(assay.UsageError, match="differs in the tools"):
        bisect("sh tool.sh {}")
    Path("a.txt").write_text("")
    with pytest.raises(assay.UsageError, match="is empty"):
        bisect("sh tool.sh {}")
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == kept
    with pytest.raises(assay.UsageError, match="holds files that no search"):
        bisect(FAILS, out=".")
    assert not Path("report.json").exists()
