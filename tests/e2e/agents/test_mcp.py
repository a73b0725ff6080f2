"""The SDK's own client talks to a real `assay mcp`. The tests share one, to import torch once."""

import contextlib
import os
import sys
from pathlib import Path

import psutil
import pytest
from anyio.from_thread import start_blocking_portal
from support.judging import ITSELF, RELU, candidate, command_line, descendants, run_command
from support.servers import wait_until

from assay.cli.mcp import answers
from assay.profiling.record import Counters, Launch, Profile

mcp = pytest.importorskip("mcp")

ARGUMENTS = ["-m", "assay", "mcp", "--target", "cpu", "--time-budget", "0", "--set", "rows=5"]
SPINS = candidate("open('/proc/self/comm', 'w').write('spinner')\nwhile True: pass")


class Agent:
    def __init__(self, portal, client, folder):
        self.portal, self.client, self.folder = portal, client, folder
        (self.server,) = (each.pid for each in psutil.Process().children() if is_server(each.pid))
        self.stages = []

    def start(self, tool, **arguments):
        async def note(progress, total, message):
            self.stages.append(message)

        async def call():
            return await self.client.call_tool(
                tool, {"problem": "relu.py"} | arguments, progress_callback=note
            )

        return self.portal.start_task_soon(call)

    def ask(self, tool, *, fails=False, **arguments):
        result = self.start(tool, **arguments).result()
        assert result.is_error == fails, result.content
        return result.content[0].text

    def start_spinner(self):
        call = self.start("judge", source=SPINS)
        wait_until(self.spinners, 120)
        return call

    def spinners(self):
        return [pid for pid in descendants(self.server) if name_of(pid) == "spinner\n"]


def is_server(pid):
    return b"assay\0mcp\0" in command_line(pid)


def name_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text()


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    (folder / "relu.py").write_text(RELU)
    server = mcp.StdioServerParameters(
        command=sys.executable, args=ARGUMENTS, env=dict(os.environ), cwd=folder
    )
    with start_blocking_portal() as portal:
        with portal.wrap_async_context_manager(mcp.Client(mcp.stdio_client(server))) as client:
            yield (agent := Agent(portal, client, folder))
            agent.start_spinner()
            processes = [psutil.Process(pid) for pid in (agent.server, *descendants(agent.server))]
        # The client has left in the middle of a verdict.
        wait_until(lambda: not any(each.is_running() and command_line(each.pid) for each in processes))


def test_a_wrong_kernels_text_gets_evidence_on_the_servers_sizes_and_the_calls(agent):
    text = agent.ask("judge", source=candidate("print('noise')\nreturn x + 1"), constants={"cols": 7})
    assert text.startswith("wrong_answer, on ")
    assert "expected 0." in text
    assert (
        f"Replay: assay judge {agent.folder}/relu.py /dev/stdin --target cpu --set rows=5 --set cols=7"
        in text
    )
    assert "Loading the candidate" in agent.stages


def test_a_comparison_is_a_line_for_each_kernel(agent):
    texts = {
        "old.py": "import time; time.sleep(0.02); return x.relu()",
        "new.py": "x.relu()",
        "bad.py": "x + 1",
    }
    for name, forward in texts.items():
        (agent.folder / name).write_text(candidate(forward))
    old, new, bad = agent.ask("compare", candidates=list(texts)).splitlines()
    assert "old.py: right, and " in old
    assert "new.py: faster, at " in new
    assert "bad.py: wrong_answer. Wrong on " in bad


def test_a_crash_is_an_answer_with_the_candidates_frames(agent):
    (agent.folder / "crash.py").write_text(candidate("ctypes.memset(0, 0, 1)", top="import ctypes"))
    text = agent.ask("judge", candidate="crash.py")
    assert text.startswith("memory_fault")
    assert [line for line in text.splitlines() if "File" in line] == ['  File "crash.py", line 10 in forward']


def test_a_profile_is_a_few_lines(agent):
    lines = agent.ask("profile", source=candidate("x.relu()")).splitlines()
    assert lines[0].startswith("right in one call, on ")
    assert "of that roof" in lines[1]
    assert any(line.startswith("aten::relu: ") for line in lines[2:4])


def test_the_server_answers_during_a_verdict_and_ends_one_that_is_cancelled(agent):
    call = agent.start_spinner()
    tools = agent.portal.call(agent.client.list_tools).tools
    assert {tool.name for tool in tools} == {"judge", "compare", "profile"}
    assert not any(tool.input_schema["properties"].keys() & {"include", "env", "context"} for tool in tools)
    call.cancel()
    wait_until(lambda: not agent.spinners(), 30)


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({}, "either as `candidate`, a path, or as `source`"),
        ({"source": "kernel.py"}, "Give a file's name as `candidate`"),
        ({"candidate": candidate("x")}, "Give the kernel's text as `source`"),
        ({"candidate": "absent.py"}, "/absent.py: No such file"),
        ({"candidate": "/dev/stdin"}, "no source text on stdin"),
        ({"source": ITSELF, "problem": RELU}, "Save the problem in a file"),
        ({"source": ITSELF, "constants": {"depth": 1}}, "depth"),
        ({"source": ITSELF, "timeout": -1}, "timeout must be greater"),
        ({"source": ITSELF, "env": ["HOME"]}, "has no argument env"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_wrong_call_is_a_tool_error_with_the_remedy(agent, arguments, remedy):
    assert remedy in agent.ask("judge", fails=True, **arguments)


def test_a_broken_problem_is_a_tool_error_that_clears_the_kernel(agent):
    (agent.folder / "broken.py").write_text(RELU.replace("torch.relu", "torch.rule"))
    text = agent.ask("judge", fails=True, problem="broken.py", source=ITSELF)
    assert "and not the kernel" in text
    assert "broken.py:11: AttributeError" in text


def test_a_gpus_profile_has_a_line_for_each_launch_and_its_counters():
    resources = {"registers": 255, "shared_bytes": 0, "spill_bytes": 64, "limited_by": "registers"}
    launch = Launch(id="void scan()", time_ns=2e4, grid=(8, 1), block=(256,), occupancy=0.25, **resources)
    counters = Counters(id="0", kernel="scan()", values={"lts__t_sector_hit_rate.pct": 12.5})
    found = Profile(status="accepted", time_ns=2e4, kernels=[launch], counters=[counters])
    assert answers.of_profile(found).splitlines()[1:] == [
        "scan(): 20.0 µs, 100%, grid 8x1, block 256, 255 registers, 0 B shared, 64 B spilled, "
        "occupancy 25% (limited by registers)",
        "Counters of scan(): L2 hits, %: 12.5",
    ]


@pytest.mark.parametrize("version", [None, "1.30.0"])
def test_without_the_sdk_it_names_the_extra(tmp_path, monkeypatch, version):
    if version:
        (tmp_path / "mcp.dist-info").mkdir()
        (tmp_path / "mcp.dist-info" / "METADATA").write_text(f"Name: mcp\nVersion: {version}\n")
    others = [each for each in sys.path if not Path(each, "mcp").is_dir()]
    monkeypatch.setattr(sys, "path", [str(tmp_path), *others])
    finished = run_command("mcp")
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "pip install 'kernel-assay[mcp]'" in finished.stderr
