import re

import pytest
import typer
from support.judging import RELU, candidate, run_command

from assay.cli import app
from assay.cli.options import with_verdict_options
from assay.judging.options import Options


def command_paths(command, *path):
    yield path
    for name, each in getattr(command, "commands", {}).items():
        yield from command_paths(each, *path, name)


@pytest.mark.parametrize("path", list(command_paths(typer.main.get_command(app))), ids=" ".join)
def test_every_command_has_help_under_both_names_and_no_flag_seems_to_take_a_value(path):
    short, long = (run_command(*path, flag) for flag in ("-h", "--help"))
    assert (short.returncode, short.stdout) == (0, long.stdout)
    assert " ".join(["Usage: assay", *path]) in re.sub(r"\x1b\[[\d;]*m", "", short.stdout)
    assert "bool" not in short.stdout.lower()


def test_the_flags_of_a_verdict_have_the_names_defaults_and_choices_of_its_options():
    received = {}

    @with_verdict_options()
    def command(*, choices):
        received.update(choices)

    flags = command.__signature__.parameters
    assert flags.keys() == Options.model_fields.keys()
    command(**{name: flag.default for name, flag in flags.items()})
    assert Options.of(**received) == Options()
    for name in ("target", "rules", "precision"):
        assert flags[name].annotation.__origin__ == Options.model_fields[name].annotation


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["problem.py", "absent.py"], "Cannot read the candidate absent.py: No such file"),
        (["candidate.py", "problem.py"], "The arguments are swapped"),
        (["problem.py", ".."], "is a folder, and holds none of"),
        (
            ["problem.py", "candidate.py", "--set", "size=3"],
            "no constant named size. Its constants: rows, cols",
        ),
        (["problem.py", "candidate.py", "--set", "rows"], "NAME=VALUE"),
        (["problem.py", "candidate.py", "--set", "rows=os.getpid()"], "must be a Python literal"),
        (["problem.py", "candidate.py", "--timeout", "nan"], "timeout must be a finite number"),
        (["problem.py", "candidate.py", "--allow", "fp8"], "or 'overflow', not 'fp8'"),
        (["problem.py", "candidate.py", "--rules", "source", "--atol", "0"], "belongs to the strict rules"),
    ],
)
def test_wrong_usage_is_one_line_and_exits_with_2(cpu, monkeypatch, arguments, message):
    cpu.write(RELU, candidate("x"))
    monkeypatch.chdir(cpu.folder)
    finished = run_command("judge", *arguments, "--target", "cpu")
    assert (finished.returncode, finished.stdout, finished.stderr.count("\n")) == (2, "", 1)
    assert message in finished.stderr
