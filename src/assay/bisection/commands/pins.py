"""`--pin`: makes the candidate command read the accepted command's version of a dependency."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from assay.bisection.commands.command import BuildCommand
from assay.bisection.report import Dependency
from assay.bisection.source.reading import read_bytes
from assay.errors import UsageError

_INCLUDE = re.compile(r'#[ \t]*include(?:_next)?[ \t]*[<"]([^>"\n]+)')
_PATH = re.compile(r"""(?<![^\s:='"])(-[IL])?((?<=')[^':]+(?=[':])|(?<=")[^":]+(?=[":])|[^\s:='"]+)""")


def chosen(dependencies: Sequence[Dependency], patterns: Sequence[str]) -> list[Dependency]:
    """The dependencies that match a pattern, among those that both commands have."""

    def matches(dependency: Dependency, pattern: str) -> bool:
        return any(
            fnmatchcase(str(path), f"*/{pattern.lstrip('/')}")
            for path in (dependency.accepted, dependency.candidate)
        )

    both = [each for each in dependencies if each.accepted and each.candidate]
    for pattern in (pattern for pattern in patterns if not any(matches(each, pattern) for each in both)):
        known = ", ".join(each.id for each in both[:10]) or "none"
        raise UsageError(f"--pin {pattern} matches no dependency that differs. Those are: {known}.")
    return [each for each in both if any(matches(each, pattern) for pattern in patterns)]


def with_includes(
    command: BuildCommand, pinned: Sequence[Dependency], text: str, read: Sequence[Path]
) -> BuildCommand:
    """Puts the pinned headers' include folders first, found from how `text` and `read` include them."""
    spelled = set(_INCLUDE.findall(text))
    for path in read:
        with suppress(UsageError):
            spelled.update(_INCLUDE.findall(os.fsdecode(read_bytes(path))))
    roots: list[Path] = []
    for path in (Path(str(each.accepted)) for each in pinned):
        roots += [root for root in reversed(path.parents) if str(path.relative_to(root)) in spelled][:1]
    outermost = (root for root in dict.fromkeys(roots) if not set(root.parents) & set(roots))
    return command.after_driver(" ".join(shlex.quote(f"-I{root}") for root in outermost))


def with_paths(command: BuildCommand, pinned: Sequence[Dependency]) -> BuildCommand:
    """Replaces each pinned file in the command, or a folder above it, with the accepted command's."""
    swaps: dict[str, dict[Path, Path]] = {}
    for each in pinned:
        accepted, candidate = Path(str(each.accepted)), Path(str(each.candidate))
        swaps[each.id] = {candidate.resolve(): accepted}
        while accepted.name == candidate.name and accepted != candidate:
            accepted, candidate = accepted.parent, candidate.parent
            swaps[each.id][candidate.resolve()] = accepted
    unswapped = dict.fromkeys(swaps)

    def swapped(found: re.Match[str]) -> str:
        path, result = Path(os.path.realpath(found[2])), found[0]
        is_quoted = found.string[found.start() - 1 : found.start()] in ("'", '"')
        for name in (name for name in swaps if path in swaps[name]):
            unswapped.pop(name, None)
            result = (found[1] or "") + (str if is_quoted else shlex.quote)(str(swaps[name][path]))
        return result

    line = _PATH.sub(swapped, command.line)
    for name in unswapped:
        raise UsageError(f"{name} cannot be pinned: the candidate's command names neither it nor its folder.")
    return replace(command, line=line)
