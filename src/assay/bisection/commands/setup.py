"""Inspects the accepted and the candidate command: their compilers, dependencies and pins."""

from collections.abc import Sequence
from pathlib import Path

from assay.bisection.commands import dependencies, pins
from assay.bisection.commands.command import BuildCommand, Side, sha256_of
from assay.bisection.folder import SearchFolder
from assay.bisection.report import Dependency, Tool
from assay.bisection.runner import CommandRunner
from assay.bisection.source.reading import SplitSource
from assay.building.cache import sha256_of_files, sha256_text
from assay.errors import UsageError
from assay.sandbox.mounts import PACKAGE_FOLDER
from assay.text import encodable


def set_up(
    texts: dict[Side, str],
    source: SplitSource,
    runner: CommandRunner,
    folder: SearchFolder,
    *,
    named: Sequence[tuple[Path, Path]],
    pin: Sequence[str],
    split: str | None,
) -> dict[Side, BuildCommand]:
    """Also records their tools and dependencies in the report, with the hashes that resuming compares."""
    commands = {side: BuildCommand.of(side, command, runner) for side, command in texts.items()}
    pairs = [pair for each in named for pair in dependencies.named(*each)]
    read = {
        side: dependencies.included(each, source, runner)
        for side, each in commands.items()
        if source.language == "c"
    }
    accepted, candidate = read.get("accepted"), read.get("candidate")
    if accepted is not None and candidate is not None:
        pairs += dependencies.paired(accepted, candidate)
    elif "accepted" in read:
        message = "A command cannot list its included files. Name them with --dependency."
        folder.warn("includes-unknown", message)
    differing = list(dependencies.differences(pairs, split))
    if pinned := pins.chosen(differing, pin):
        commands["candidate"] = _pinned(commands["candidate"], pinned, candidate or [], source, runner)
    tools = {
        side: Tool(command=encodable(each.line), version=each.version, sha256=each.hashes())
        for side, each in commands.items()
    }
    files = {path for paths in (*pairs, *read.values()) for path in paths or () if path}
    limits = folder.report.timeout_seconds, folder.report.memory_bytes
    hashes = {
        "source": source.sha256,
        "tools": sha256_text(repr([(side, each.version, each.sha256) for side, each in tools.items()])),
        "dependencies": sha256_text(repr([(path, sha256_of(path)) for path in sorted(files)])),
        "assay": sha256_of_files(tuple(sorted(PACKAGE_FOLDER.rglob("*.py")))),
        "options": sha256_text(repr((texts, split, pin, *limits))),
    }
    folder.update(
        tools=tools,
        sha256=folder.report.sha256.model_copy(update=hashes),
        dependencies=tuple(each.model_copy(update={"pinned": each in pinned}) for each in differing),
    )
    return commands


def _pinned(
    command: BuildCommand,
    pinned: Sequence[Dependency],
    read: Sequence[Path],
    source: SplitSource,
    runner: CommandRunner,
) -> BuildCommand:
    headers = [each for each in pinned if Path(str(each.candidate)) in read]
    command = pins.with_paths(command, [each for each in pinned if each not in headers])
    if headers:
        command = pins.with_includes(command, headers, source.text, read)
        now = dependencies.included(command, source, runner)
        for each in (each for each in headers if now is None or Path(str(each.candidate)) in now):
            raise UsageError(f"{each.id} cannot be pinned: the candidate still includes its own version.")
    return command
