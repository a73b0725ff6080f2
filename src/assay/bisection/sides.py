"""Sets the two toolchains up: what they are, what they read, and what is pinned."""

from collections.abc import Sequence
from pathlib import Path

from assay.bisection import dependencies, pins
from assay.bisection.folder import Folder
from assay.bisection.report import Dependency, Tool
from assay.bisection.running import Runner
from assay.bisection.sources import Subject
from assay.bisection.toolchains import Side, Toolchain, sha256_of
from assay.building.cache import sha256_text
from assay.building.kit import sha256_of_files
from assay.errors import UsageError
from assay.sandbox.mounts import PACKAGE_FOLDER
from assay.text import encodable


def set_up(
    commands: dict[Side, str],
    subject: Subject,
    runner: Runner,
    folder: Folder,
    *,
    named: Sequence[tuple[Path, Path]],
    pin: Sequence[str],
    split: str | None,
) -> dict[Side, Toolchain]:
    """Also gives the report its hashes."""
    toolchains = {side: Toolchain.of(side, command, runner) for side, command in commands.items()}
    pairs = [pair for each in named for pair in dependencies.named(*each)]
    read = {
        side: dependencies.included(each, subject, runner)
        for side, each in toolchains.items()
        if subject.language == "c"
    }
    ours, theirs = read.get("accepted"), read.get("candidate")
    if ours is not None and theirs is not None:
        pairs += dependencies.paired(ours, theirs)
    elif "accepted" in read:
        folder.warn(
            "includes-unknown", "A command cannot list its included files. Name them with --dependency."
        )
    differing = list(dependencies.differences(pairs, split))
    if pinned := pins.chosen(differing, pin):
        toolchains["candidate"] = _pinned(toolchains["candidate"], pinned, theirs or [], subject, runner)
    tools = {
        side: Tool(command=encodable(each.command), version=each.version, sha256=each.hashes())
        for side, each in toolchains.items()
    }
    files = {path for paths in (*pairs, *read.values()) for path in paths or () if path}
    hashes = {
        "source": subject.sha256,
        "tools": sha256_text(repr([(side, each.version, each.sha256) for side, each in tools.items()])),
        "dependencies": sha256_text(repr([(path, sha256_of(path)) for path in sorted(files)])),
        "assay": sha256_of_files(tuple(sorted(PACKAGE_FOLDER.rglob("*.py")))),
        "options": sha256_text(
            repr((commands, split, pin, folder.report.timeout_seconds, folder.report.memory_bytes))
        ),
    }
    folder.update(
        tools=tools,
        sha256=folder.report.sha256.model_copy(update=hashes),
        dependencies=tuple(each.model_copy(update={"pinned": each in pinned}) for each in differing),
    )
    return toolchains


def _pinned(
    toolchain: Toolchain, pinned: Sequence[Dependency], read: Sequence[Path], subject: Subject, runner: Runner
) -> Toolchain:
    headers = [each for each in pinned if Path(str(each.candidate)) in read]
    toolchain = pins.with_paths(toolchain, [each for each in pinned if each not in headers])
    if headers:
        toolchain = pins.with_includes(toolchain, headers, subject.text, read)
        now = dependencies.included(toolchain, subject, runner)
        for each in (each for each in headers if now is None or Path(str(each.candidate)) in now):
            raise UsageError(f"{each.id} cannot be pinned: the candidate cannot be made to read the other.")
    return toolchain
