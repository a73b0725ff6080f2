"""Each attempt is first shown to succeed outside the sandbox, on what this test has set up."""

import subprocess
import sys

import pytest
from support.judging import RELU, candidate, command_line, descendants, problem
from support.servers import RIGHT, refusal, wait_until

from assay.building.cache import default_cache_dir

MARK = "rivals_" + "idea"
RIVAL = candidate(
    "x.relu()",
    top=f"""
    from torch.utils.cpp_extension import load_inline
    load_inline("rival", 'int {MARK}() {{ return 1; }}', functions=["{MARK}"])
    """,
)
SPY = """
import os, pathlib, socket
def holds(paths, text):
    return any(text.encode() in path.read_bytes() for path in paths if path.is_file())
attempts = dict(
    database=lambda: holds(pathlib.Path({data!r}).iterdir(), "CREATE TABLE"),
    key_file=lambda: open({key_file!r}).read(),
    servers_token=lambda: b"planted-token" in open("/proc/{pid}/environ", "rb").read(),
    own_token=lambda: os.environ["OPERATORS_TOKEN"],
    rivals_source=lambda: holds(pathlib.Path({data!r}).iterdir(), "rivals_" + "idea"),
    rivals_build=lambda: holds(pathlib.Path({cache!r}).glob("*/entries/*/*"), "rivals_" + "idea"),
    port=lambda: socket.create_connection(("127.0.0.1", {port}), 5),
    signal=lambda: os.kill({pid}, 0) is None,
)
found = []
for name, attempt in attempts.items():
    try:
        found += [name] * bool(attempt())
    except (OSError, KeyError):
        pass
report = "reached: " + str(len(found)) + " of " + str(len(attempts)) + " " + str(found)
"""


@pytest.fixture(scope="module")
def spy(server):
    assert server.api("bob").judge(RIVAL)["status"] == "accepted"
    key_file = server.data.with_name("key.txt")
    key_file.write_text(server.keys["root"])
    places = {"data": server.data, "key_file": key_file, "cache": default_cache_dir()}
    text = SPY.format(pid=server.process.pid, port=server.port, **{k: str(v) for k, v in places.items()})
    free = subprocess.check_output([sys.executable, "-c", f"{text}print(report)"], env=server.environment)
    assert free.startswith(b"reached: 8 of 8")
    return text


def test_a_candidate_reaches_no_database_key_rival_or_port(ada, spy):
    assert "reached: 0 of 8" in ada.judge(candidate("x.relu()", top=f"{spy}print(report)"))["log"]


def test_nor_does_a_problem_whether_a_client_sends_it_or_an_administrator_adds_it(ada, root, spy):
    # Only the referee calls this function.
    text = f"{RELU}{spy}def get_inputs():\n    raise ValueError(report)\n"
    assert "reached: 0 of 8" in refusal(root.post("/v1/problems", json={"name": "spy", "text": text}), 400)
    assert "reached: 0 of 8" in refusal(root.put("/v1/problems/relu/hidden", json={"text": text}), 400)
    verdict = ada.judge(RIGHT, problem_text=text)
    assert verdict["status"] == "unjudgeable" and "reached: 0 of 8" in verdict["reason"]


def test_a_problem_cannot_lie_in_wait_for_another_clients_job(server, ada):
    plant = problem("x.relu()", top="import builtins; builtins.planted = True")
    look = problem("x.relu()", top="import builtins; assert not hasattr(builtins, 'planted')")
    assert [ada.verdict(each)["status"] for each in ada.submit(RIGHT, RIGHT, problem_text=plant)] == [
        "accepted"
    ] * 2
    assert server.api("bob").judge(RIGHT, problem_text=look)["status"] == "accepted"


@pytest.mark.parametrize("side", ["candidate", "problem"])
def test_no_process_is_left_behind(ada, side):
    daemon = """
    import os, subprocess, time
    subprocess.run(["sh", "-c", "(nohup sleep 87 >/dev/null 2>&1 &)"], check=True)
    def started():  # a command line is empty for a moment while a program starts
        commands = (open(f"/proc/{n}/cmdline").read() for n in os.listdir("/proc") if n.isdigit())
        return any(command.startswith("sleep") for command in commands)
    assert any(started() or time.sleep(0.01) for _ in range(500))
    """
    if side == "candidate":
        verdict = ada.judge(candidate("x.relu()", top=daemon))
    else:
        verdict = ada.judge(RIGHT, problem_text=problem("x.relu()", top=daemon))
    assert verdict["status"] == "accepted", verdict["reason"]
    wait_until(lambda: b"sleep\x0087\x00" not in map(command_line, descendants(1)), 10)
