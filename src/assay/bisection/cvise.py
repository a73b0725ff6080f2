"""Writes C-Vise's interestingness test: a standalone script that exits with 0 while a file fails."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from assay.bisection import failures
from assay.bisection.commands.command import BuildCommand, Side, words_of
from assay.bisection.report import Attempt, Bisection

NAME = "interesting.sh"
_SCRIPT = """\
#!/usr/bin/env bash
# Exits with 0 while {file} in the current folder shows the failure. To shrink it further:
#   cvise --timeout {cvise_timeout} ./{name} {file}
export TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
file=$TMPDIR/{file} log=$TMPDIR/log
cp {file} "$file" || exit 2
{setting}
build() {{ (ulimit -c 0 -d {memory}; timeout -k 1 {timeout:g} sh -c "${{1//'{{}}'/$file}}") >"$log" 2>&1; }}

{control}build {candidate}
status=$?
{verdict}
"""


def script(
    file: str,
    report: Bisection,
    commands: Mapping[Side, BuildCommand],
    original: Attempt,
    paths: Mapping[str, str],
) -> str:
    needs_cwd = any(_names_a_relative_path(side, each) for side, each in commands.items())
    setting = [f"export {name}={shlex.quote(folder)}${{{name}:+:${name}}}" for name, folder in paths.items()]
    setting.append(f"cd {shlex.quote(str(Path.cwd()))} || exit 2" if needs_cwd else 'cd "$TMPDIR"')
    accepted = commands.get("accepted")
    message = shlex.quote(max(failures.stable_parts(original.message), key=len))
    late = "[ $status = 124 ] || [ $status = 137 ]"
    verdicts = {
        "timeout": late,
        "out_of_memory": f'[ $status != 0 ] && grep -Eq {shlex.quote(failures.OUT_OF_MEMORY)} "$log"',
        "crash": f'((status > 128 && status != 137)) || grep -Eq {shlex.quote(failures.CRASH)} "$log"',
        "error": f'[ $status != 0 ] && [ $status != 124 ] && grep -Fq -- {message} <(cat "$log"; echo)',
    }
    return _SCRIPT.format(
        name=NAME,
        file=file,
        cvise_timeout=round(2 * report.timeout_seconds + 10),
        setting="\n".join(setting),
        memory=report.memory_bytes >> 10,
        timeout=report.timeout_seconds,
        control=f"build {shlex.quote(accepted.line)} || exit 1\n" if accepted else "",
        candidate=shlex.quote(commands["candidate"].line),
        verdict=verdicts[original.outcome],
    )


def _names_a_relative_path(side: Side, command: BuildCommand) -> bool:
    words = (re.sub(r"^(?:-[IL]|@|[\w-]+=)", "", word) for word in words_of(side, command.line))
    return any(
        not part.startswith("/") and os.path.lexists(part) for word in words for part in word.split(":")
    )
