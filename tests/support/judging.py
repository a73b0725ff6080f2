"""Writes small problems and candidates, and judges them."""

import io
import json
import linecache
import os
import subprocess
import sys
import textwrap
import threading
import types
import uuid
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

import assay
from assay.batch.machines import open_scheduler
from assay.cli import main
from assay.formats import open_candidate, open_problem, read_problem
from assay.judging.api import job_for
from assay.judging.job import Job
from assay.judging.options import Options

IMPORTS = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"


def _block(text, depth):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * depth)


def _model(name, forward, init, arguments, init_arguments):
    if "return" not in forward and "\n" not in forward:
        forward = f"return {forward}"
    return (
        f"class {name}(nn.Module):\n"
        f"    def __init__(self, {init_arguments}):\n        super().__init__()\n{_block(init, 2)}\n"
        f"    def forward(self, {arguments}):\n{_block(forward, 2)}\n"
    )


def problem(
    forward, inputs="torch.rand(rows, cols)", *, init="", top="", arguments="x", init_arguments="", given=""
):
    return (
        f"{IMPORTS}rows, cols = 48, 257\n{_block(top, 0)}\n"
        + _model("Model", forward, init, arguments, init_arguments)
        + f"def get_inputs():\n    return [{inputs}]\ndef get_init_inputs():\n    return [{given}]\n"
    )


def candidate(forward, *, init="", top="", arguments="x", init_arguments=""):
    return f"{IMPORTS}{_block(top, 0)}\n" + _model("ModelNew", forward, init, arguments, init_arguments)


def plain_problem(inputs, reference, arguments="x", *, top=""):
    functions = _function("inputs", "", inputs) + _function("reference", arguments, reference)
    return f"{IMPORTS}{_block(top, 0)}\n{functions}"


def kernel(body, arguments="x", *, top=""):
    return f"{IMPORTS}{_block(top, 0)}\n{_function('kernel', arguments, body)}"


def _function(name, arguments, body):
    is_expression = "return" not in body and "\n" not in body
    return f"def {name}({arguments}):\n{_block('return ' * is_expression + body, 1)}\n"


ITSELF = "ModelNew = Model\n"
RELU = problem("torch.relu(x)")
MATMUL = problem("a @ b", "torch.rand(n, n), torch.rand(n, n)", top="n = 256", arguments="a, b")


_pools = {}
_pools_lock = threading.Lock()


def warm_pool(target):
    """This process's pool. Its referee serves test after test, and each candidate gets a new worker."""
    with _pools_lock:
        if target not in _pools:
            _pools[target] = open_scheduler(target, 1)
        return _pools[target]


def close_pools():
    """For a test that counts processes, descriptors or device memory. The next verdict opens a new pool."""
    with _pools_lock:
        while _pools:
            _pools.popitem()[1].close()


class Bench:
    def __init__(self, folder, target):
        self.folder = folder
        self.target = target

    def write(self, problem_text, candidate_text):
        paths = self.folder / "problem.py", self.folder / "candidate.py"
        for path, text in zip(paths, (problem_text, candidate_text), strict=True):
            path.write_text(text)
        return paths

    def judge(self, problem_text, candidate_text, **options):
        return self.judge_files(*self.write(problem_text, candidate_text), **options)

    def judge_files(self, problem_path, candidate_path, *, seed="test", **options):
        """Takes the options of `assay.judge`, less `progress` and `trace`, and uses the warm pool."""
        options = Options.of(**{"target": self.target, "time_budget": 0, **options})
        job = Job.from_files(problem_path, candidate_path, options, seed)
        return warm_pool(options.target).submit(job).result()

    def judge_callables(self, reference, candidate, inputs=None, **options):
        options = Options.of(**{"target": self.target, "time_budget": 0, **options})
        return warm_pool(self.target).submit(job_for(reference, candidate, inputs, options, "test")).result()

    def judge_cold(self, problem_text, candidate_text, **options):
        """Calls `assay.judge`: new processes, no cached answers, and no build ahead of the verdict."""
        options = {"target": self.target, "seed": "test", "time_budget": 0, **options}
        return assay.judge(*self.write(problem_text, candidate_text), **options)


def read_files(problem_path, candidate_path, options):
    return read_problem(open_problem(problem_path), open_candidate(candidate_path), options)


def run_cell(text):
    """As a notebook does: the names have no module, and the source is in no file."""
    text, file = IMPORTS + textwrap.dedent(text), f"<cell {uuid.uuid4()}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = {"__name__": "__main__"}
    exec(compile(text, file, "exec"), names)
    return types.SimpleNamespace(**names)


def write_jobs(folder, pairs):
    """Pairs with the same problem text share its file."""
    numbers = {text: number for number, text in enumerate(dict(pairs))}
    jobs = []
    for number, texts in enumerate(pairs):
        jobs.append({"problem": f"problem{numbers[texts[0]]}.py", "candidate": f"candidate{number}.py"})
        for name, text in zip(jobs[-1].values(), texts, strict=True):
            (folder / name).write_text(text)
    (folder / "jobs.jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))
    return folder / "jobs.jsonl"


def run_command(*words):
    """Runs `assay` in this process, which has a fork server with torch imported already."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["assay", *map(str, words)]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    printed = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
    return subprocess.CompletedProcess(words, ended.value.code or 0, *printed)


def lacking(tool):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {tool}")


def expect(verdict, status, *phrases):
    story = f"{verdict.reason}\n{verdict.detail}\n{verdict.log}"
    assert verdict.status == status, story
    for phrase in phrases:
        assert phrase in story
    return verdict


def warnings(verdict):
    return {warning.id for warning in verdict.warnings}


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def descendants(of=None):
    """The process numbers below this process, or below another."""
    parents = {}
    for entry in Path("/proc").iterdir():
        try:
            if entry.name.isdigit():
                state, parent = (entry / "stat").read_text().rpartition(")")[2].split()[:2]
                if state not in "ZX":
                    parents[int(entry.name)] = int(parent)
        except OSError:
            continue
    found, frontier = set(), {of or os.getpid()}
    while frontier := {pid for pid, parent in parents.items() if parent in frontier}:
        found |= frontier
    return found
