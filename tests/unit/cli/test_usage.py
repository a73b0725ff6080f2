import functools
import re
from unittest import mock

import pytest
import typer
from support.judging import RELU, candidate, run_command

from assay.cli.app import app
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


def single_valued_options():
    root = typer.main.get_command(app)
    for path in command_paths(root):
        command = functools.reduce(lambda group, name: group.commands[name], path, root)
        for each in command.params:
            if each.param_type_name == "option" and not (each.is_flag or each.multiple):
                yield path, each.opts[0]


def test_no_option_of_any_command_silently_replaces_its_first_value(capsys):
    root = typer.main.get_command(app)
    for path, name in single_valued_options():
        with mock.patch.object(typer.core.TyperCommand, "format_help"):
            root.main([*path, name, "1", f"{name}=2", "--help"], standalone_mode=False)
        assert capsys.readouterr().err == f"assay: {name} is given 2 times, and only the last one counts.\n"


@pytest.mark.parametrize("flag", ["--set", "--env"])
def test_no_assignment_silently_replaces_an_earlier_one(flag):
    finished = run_command("check", "absent.py", flag, "a=1", flag, "b=1", flag, "a=2")
    assert finished.stderr.startswith(f"assay: {flag} a is given 2 times, and only the last one counts.\n")
    assert f"{flag} b" not in finished.stderr
