"""The files that the two sides read besides the source, and how they differ."""

import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from assay.bisection.outline import TooLarge
from assay.bisection.report import Dependency
from assay.bisection.running import Runner
from assay.bisection.sources import Subject, language_of, outline_of, read_bytes
from assay.bisection.toolchains import Toolchain, sha256_of
from assay.errors import UsageError
from assay.formats.sources import decode
from assay.text import encodable

MOST_FILES = 20_000
_MOST_NAMES = 200
_LISTING_S = 120.0

Pair = tuple[Path | None, Path | None]
"""The accepted side's file, and the candidate's."""


def included(toolchain: Toolchain, subject: Subject, runner: Runner) -> list[Path] | None:
    """None if the command cannot tell."""
    if toolchain.family is None:
        return None
    with tempfile.TemporaryDirectory(prefix="assay-") as scratch:
        rules = Path(scratch, "rules")
        runner.run(toolchain.listing_includes(rules), subject.text, _LISTING_S)
        if not rules.exists():
            return None
        words = re.findall(r"(?:\\.|\S)+", os.fsdecode(rules.read_bytes()).replace("\\\n", " "))
    paths = (Path(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)) for word in words)
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths if path.is_file()))  # noqa: PTH100


def paired(accepted: Sequence[Path], candidate: Sequence[Path]) -> Iterator[Pair]:
    """Each of the accepted side's own with the candidate's whose path ends most like it."""
    shared = {path.resolve() for path in accepted} & {path.resolve() for path in candidate}
    unpaired: dict[str, list[Path]] = {}
    for path in (path for path in candidate if path.resolve() not in shared):
        unpaired.setdefault(path.name, []).append(path)
    own = [path for path in accepted if path.resolve() not in shared]
    pairs = [(path, other) for path in own for other in unpaired.get(path.name, [])]
    partners: dict[Path, Path] = {}
    for path, other in sorted(pairs, key=lambda pair: -len(common_ending(*pair).parts)):
        if path not in partners and other in unpaired[path.name]:
            partners[path] = other
            unpaired[path.name].remove(other)
    yield from ((path, partners.get(path)) for path in own)
    yield from ((None, path) for paths in unpaired.values() for path in paths)


def named(accepted: Path, candidate: Path) -> list[Pair]:
    """Two files, or all those of two folders."""
    for path in (accepted, candidate):
        if not os.path.exists(path):  # noqa: PTH110 - it takes any length
            raise UsageError(f"The dependency {path} does not exist.")
    if accepted.is_dir() != candidate.is_dir():
        raise UsageError(f"Of the dependencies {accepted} and {candidate}, only one is a folder.")
    roots = accepted.absolute(), candidate.absolute()
    if not accepted.is_dir():
        return [roots]
    ours, theirs = map(_files_in, roots)
    return [
        (roots[0] / name if name in ours else None, roots[1] / name if name in theirs else None)
        for name in sorted(ours | theirs)
    ]


def differences(pairs: Iterable[Pair], split: str | None) -> Iterator[Dependency]:
    for ours, theirs in dict.fromkeys(pairs):
        hashes = [sha256_of(path) if path else None for path in (ours, theirs)]
        if hashes[0] == hashes[1]:
            continue
        before, after = (
            (_definitions(ours, split), _definitions(theirs, split)) if ours and theirs else ({}, {})
        )
        ending = common_ending(ours, theirs) if ours and theirs else Path()
        yield Dependency(
            id=encodable(str(ending if ending.parts else theirs or ours)),
            accepted=encodable(str(ours)) if ours else None,
            candidate=encodable(str(theirs)) if theirs else None,
            accepted_sha256=hashes[0],
            candidate_sha256=hashes[1],
            changed=tuple(name for name in after if before.get(name, after[name]) != after[name])[
                :_MOST_NAMES
            ],
            added=tuple(name for name in after if name not in before)[:_MOST_NAMES],
            removed=tuple(name for name in before if name not in after)[:_MOST_NAMES],
        )


def common_ending(first: Path, second: Path) -> Path:
    backwards = zip(reversed(first.parts), reversed(second.parts), strict=False)
    shared = [ours for ours, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], backwards)]
    return Path(*reversed(shared))


def _files_in(root: Path) -> set[Path]:
    found: set[Path] = set()
    for folder, children, names in os.walk(root):
        children[:] = [name for name in children if name[0] != "." and name != "__pycache__"]
        found.update(path.relative_to(root) for name in names if (path := Path(folder, name)).is_file())
        if len(found) > MOST_FILES:
            raise UsageError(f"The dependency {root} holds more than {MOST_FILES:,} files.")
    return found


def _definitions(path: Path, split: str | None) -> dict[str, list[str]]:
    """The words of each, by name. Overloads share one."""
    language, found = language_of(path), dict[str, list[str]]()
    if language == "other" and path.suffix and split is None:  # the standard headers have no suffix
        return found
    with suppress(UsageError, TooLarge):
        text = decode(read_bytes(path))
        pieces = outline_of(text, language, split if language == "other" else None).definitions
        for piece in pieces if "\0" not in text else ():
            comments = r"#.*" if language == "python" else r"//.*|/\*[\s\S]*?(?:\*/|\Z)"
            code = re.sub(rf"""("(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?)|{comments}""", r"\1", piece.text)
            found.setdefault(piece.name, []).extend(
                re.findall(r"^[ \t]+(?=\S)|\S+" if language == "python" else r"\w+|\S", code, re.MULTILINE)
            )
    return found
