"""What happens around any command. These start processes, since a command guards only its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "assay"]
STORED_RUN = Path(__file__).parents[1] / "released/stored/run"
# Each writes in its own way: by print, as bytes, through Typer, and through Rich.
WRITERS = [["--version"], ["library", "--json"], ["judge", "--help"], ["report", STORED_RUN, "--out", "."]]
INTERRUPTING = """
import runpy, signal, sys

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            {action}

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def as_an_extension_module():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

sys.meta_path.insert(0, Finder())
sys.argv = ["assay", "judge", "problem.py", "-"]
runpy.run_module("assay", run_name="__main__")
"""


@pytest.mark.parametrize("words", WRITERS, ids=lambda words: words[0])
def test_a_full_disk_is_named_and_a_closed_pipe_is_quiet(words, tmp_path):
    def ending(stdout):
        done = subprocess.run([*COMMAND, *words], stdout=stdout, stderr=subprocess.PIPE, cwd=tmp_path)
        return done.returncode, done.stderr.decode()

    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("wb") as full, os.fdopen(writer, "wb") as closed:
        assert ending(full) == (3, "assay: Cannot write to stdout: No space left on device.\n")
        assert ending(closed) == (141, "")


@pytest.mark.parametrize(
    ("words", "status"),
    [("library absent 2>/dev/full", 2), ("library >/dev/full 2>&1", 3), ("library --json >&-", 0)],
)
def test_the_exit_status_holds_whatever_the_streams_are(words, status):
    assert subprocess.run(["sh", "-c", f'"$@" {words}', "sh", *COMMAND]).returncode == status


@pytest.mark.parametrize(
    ("module", "action"),
    [
        ("assay.cli.streams", "signal.raise_signal(signal.SIGINT)"),
        ("typer", "signal.raise_signal(signal.SIGINT)"),
        ("typer", "Finalized()"),
        ("pydantic", "as_an_extension_module()"),
    ],
)
def test_ctrl_c_during_an_import_ends_the_command_quietly(module, action, tmp_path):
    (tmp_path / "problem.py").write_text("def reference(x): return x\ndef inputs(): return [1]\n")
    program = [sys.executable, "-c", INTERRUPTING.format(module=module, action=action)]
    # Its stdin stays open, so the command cannot end by itself.
    with subprocess.Popen(program, stdin=subprocess.PIPE, stderr=subprocess.PIPE, cwd=tmp_path) as process:
        assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_after_ctrl_c_during_an_import_only_that_import_goes_on(tmp_path):
    (tmp_path / "outer.py").write_text("import inner\nprint('imported')")
    (tmp_path / "inner.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)")
    text = "from assay.cli.interrupts import guard\nguard()\nimport outer; print('deleted')"
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True, cwd=tmp_path)
    assert (done.stdout, done.stderr.split()[-1]) == ("imported\n", "KeyboardInterrupt")


def test_the_mcp_server_names_a_full_disk_too():
    pytest.importorskip("mcp")
    with Path("/dev/full").open("wb") as full:
        request = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
        done = subprocess.run([*COMMAND, "mcp"], input=request, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (3, b"assay: Cannot write to stdout: No space left on device.\n")
