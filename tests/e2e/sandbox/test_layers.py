"""Each attempt aims at a file, process or socket that the test itself made."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from support.judging import command_line

from assay.sandbox.commands import run_commands

# A host that lacks some layers is simulated in a fork server of its own.
SERVER = """
import json, os, sys
from assay.sandbox import confine, landlock, namespaces, server
from assay.sandbox.channel import Channel
from assay.sandbox.policy import Policy

lacking, limits, code = json.loads(sys.argv[1])
if "namespaces" in lacking:
    namespaces.supported = lambda plan: frozenset()
if "root" in lacking:
    confine._become_separate_user = lambda *_: False
    if "namespaces" not in lacking:
        namespaces.supported = lambda plan: frozenset(namespaces._FLAGS)
if "landlock" in lacking:
    landlock.version = lambda: 0

def attempt():
    exec(code, {})

from assay.sandbox.processes import ForkServer
ours, theirs = Channel.pair()
if os.fork() == 0:
    ours.close()
    server.serve(theirs, "")
    os._exit(0)
theirs.close()
fork_server = ForkServer()
fork_server._ensure_running = lambda: ours
process = fork_server.spawn("__main__:attempt", [], policy=Policy(**limits))
layers = process.layers
print(json.dumps({"layers": layers, **vars(process.end(grace_s=60))}))
"""
HOSTS = [[], ["root"], ["landlock"], ["namespaces"], ["namespaces", "root"]]


def in_sandbox(code, lacking=(), **limits):
    request = json.dumps([lacking, limits, textwrap.dedent(code)])
    return json.loads(subprocess.check_output([sys.executable, "-c", SERVER, request], timeout=120))


def outcomes(attempts, lacking, setup=""):
    code = f"import ctypes, os, signal, socket\n{setup}\n" + "".join(
        f"try: {attempt}; print('{name} allowed')\nexcept OSError: print('{name} denied')\n"
        for name, attempt in attempts.items()
    )
    exit_info = in_sandbox(code + "import sys; sys.stdout.flush()", lacking)
    assert exit_info["exit_code"] == 0, exit_info["log"]
    return dict(line.split() for line in exit_info["log"].splitlines())


@pytest.fixture
def open_folder():
    """Open to every user, so that nothing but the sandbox protects it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)


@pytest.mark.parametrize("lacking", HOSTS, ids=str)
def test_nothing_outside_is_reached_on_any_kind_of_host(open_folder, lacking):
    (open_folder / "secret").write_text("hunter2")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(socket.AF_UNIX) as unix,
        subprocess.Popen(["sleep", "60"]) as bystander,
    ):
        unix.bind(str(open_folder / "socket"))
        (open_folder / "socket").chmod(0o777)
        unix.listen()
        forbidden = {
            "read": f"open('{open_folder}/secret').read()",
            "list": f"os.listdir('{open_folder}')",
            "write": f"open('{open_folder}/planted', 'w')",
            "tcp": f"socket.create_connection({tcp.getsockname()}, 1)",
            "unix": f"socket.socket(socket.AF_UNIX).connect('{open_folder}/socket')",
            "signal": f"os.kill({bystander.pid}, signal.SIGTERM)",
            "inspect": f"open('/proc/{bystander.pid}/cmdline').read()",
            "wake": "os.kill(0, signal.SIGCONT)",
            "uncounted-memory": "os.memfd_create('x')",
        }
        allowed = {"scratch": "open('mine', 'w').write('x')", "python": "open(os.__file__).read()"}
        found = outcomes(forbidden | allowed, lacking)
        assert bystander.poll() is None
        bystander.kill()
    assert found == dict.fromkeys(forbidden, "denied") | dict.fromkeys(allowed, "allowed")


@pytest.mark.parametrize("lacking", HOSTS, ids=str)
def test_nothing_is_left_behind_on_any_kind_of_host(lacking):
    code = """
        import os, subprocess
        os.makedirs("locked/inner")
        os.chmod("locked", 0)
        subprocess.Popen(["sleep", "61.25"], start_new_session=True)
        print(os.getcwd(), flush=True)
    """
    scratch = Path(in_sandbox(code, lacking)["log"].strip())
    assert not (scratch / "locked").exists()
    assert b"sleep\x0061.25\0" not in [command_line(entry.name) for entry in Path("/proc").iterdir()]


def test_the_layers_that_a_host_lacks_are_not_claimed():
    assert {"seccomp", "resource-limits"} <= set(in_sandbox("")["layers"])
    assert in_sandbox("", ["namespaces", "root", "landlock"])["layers"] == ["resource-limits", "seccomp"]


@pytest.mark.parametrize("lacking", [[], ["namespaces"]], ids=str)
def test_the_scratch_folder_is_bounded(lacking):
    code = """
        import time
        for number in range(40):
            with open(str(number), "wb") as file:
                file.write(bytes(1 << 20))
        time.sleep(30)
    """
    exit_info = in_sandbox(code, lacking, scratch_bytes=8 << 20)
    assert exit_info["exceeded"] == "scratch" or "No space left" in exit_info["log"]


def test_memory_is_bounded_over_all_processes():
    code = "import os, time\nos.fork(); os.fork()\nheld = b'x' * (100 << 20)\ntime.sleep(30)"
    assert in_sandbox(code, memory_bytes=256 << 20)["exceeded"] == "memory"


def test_pages_that_forks_share_count_once():
    code = "import os, time\nheld = b'x' * (100 << 20)\nos.fork(); os.fork()\ntime.sleep(1)"
    ended = in_sandbox(code, memory_bytes=256 << 20)
    assert (ended["exit_code"], ended["exceeded"]) == (0, None)


def test_threads_are_bounded():
    code = """
        import threading, time
        threading.stack_size(1 << 18)
        for _ in range(200):
            threading.Thread(target=time.sleep, args=[30], daemon=True).start()
    """
    assert "can't start new thread" in in_sandbox(code, threads=50)["log"]


def test_a_signal_that_ends_the_worker_is_reported():
    assert in_sandbox("import os; os.abort()")["exit_code"] == -signal.SIGABRT


def test_commands_get_their_files_and_no_variables_of_the_callers(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    stages = [[["cp", "in/a", "b"], ["env"]], [["false"]], [["touch", "c"]]]
    result = run_commands(
        stages, files={"in/a": b"text"}, outputs=["b", "c"], env={"GIVEN": "1"}, timeout_s=60
    )
    assert (result.ok, result.timed_out, result.outputs) == (False, False, {"b": b"text"})
    assert "GIVEN=1" in result.log
    assert os.environ["API_TOKEN"] not in result.log


def test_a_command_that_takes_too_long_is_ended():
    assert run_commands([[["sleep", "60"]]], files={}, outputs=[], timeout_s=0.2).timed_out
