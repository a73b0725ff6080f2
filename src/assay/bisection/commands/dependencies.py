"""The files that the two commands read besides the source, and how they differ."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from assay.backports import possessive_re as re
from assay.bisection.commands.command import BuildCommand, sha256_of
from assay.bisection.report import Dependency
from assay.bisection.runner import CommandRunner
from assay.bisection.source.outline import SourceTooLarge
from assay.bisection.source.reading import SplitSource, language_of, outline_of, read_bytes
from assay.errors import UsageError
from assay.formats.sources import decode
from assay.text import encodable

MOST_FILES = 20_000
_MOST_NAMES = 200
_LISTING_TIMEOUT_S = 120.0
_STRING = r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?"""
# The patterns of a comment and of a token. In Python, indentation is a token too.
_C_SYNTAX = r"//.*|/\*[\s\S]*?(?:\*/|\Z)", r"\w+|\S"
_PYTHON_SYNTAX = r"#.*", r"^[ \t]+(?=\S)|\S+"

Pair = tuple[Path | None, Path | None]
"""The accepted command's file, and the candidate's."""


def included(command: BuildCommand, source: SplitSource, runner: CommandRunner) -> list[Path] | None:
    """The headers that the command includes, by `-M`. None if it cannot list them."""
    if command.family is None:
        return None
    with tempfile.TemporaryDirectory(prefix="assay-") as scratch:
        rules = Path(scratch, "rules")
        runner.run(command.listing_includes(rules), source.text, _LISTING_TIMEOUT_S)
        if not rules.exists():
            return None
        words = re.findall(r"(?:\\.|\S)+", os.fsdecode(rules.read_bytes()).replace("\\\n", " "))
    paths = (Path(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)) for word in words)
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths if path.is_file()))  # noqa: PTH100


def paired(accepted: Sequence[Path], candidate: Sequence[Path]) -> Iterator[Pair]:
    """Pairs the headers that only one command reads, by the longest common end of their paths."""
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
    """The pairs for one `--dependency`: two files, or all the files of two folders."""
    for path in (accepted, candidate):
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on long names
            raise UsageError(f"The dependency {path} does not exist.")
    if accepted.is_dir() != candidate.is_dir():
        raise UsageError(f"Of the dependencies {accepted} and {candidate}, only one is a folder.")
    roots = accepted.absolute(), candidate.absolute()
    if not accepted.is_dir():
        return [roots]
    in_accepted, in_candidate = map(_files_in, roots)
    return [
        (roots[0] / name if name in in_accepted else None, roots[1] / name if name in in_candidate else None)
        for name in sorted(in_accepted | in_candidate)
    ]


def differences(pairs: Iterable[Pair], split: str | None) -> Iterator[Dependency]:
    for old, new in dict.fromkeys(pairs):
        hashes = [sha256_of(path) if path else None for path in (old, new)]
        if hashes[0] == hashes[1]:
            continue
        before = _definitions(old, split) if old and new else {}
        after = _definitions(new, split) if old and new else {}
        in_both = [name for name in after if name in before]
        ending = common_ending(old, new) if old and new else Path()
        yield Dependency(
            id=encodable(str(ending if ending.parts else new or old)),
            accepted=encodable(str(old)) if old else None,
            candidate=encodable(str(new)) if new else None,
            accepted_sha256=hashes[0],
            candidate_sha256=hashes[1],
            changed=tuple(name for name in in_both if before[name] != after[name])[:_MOST_NAMES],
            added=tuple(name for name in after if name not in before)[:_MOST_NAMES],
            removed=tuple(name for name in before if name not in after)[:_MOST_NAMES],
        )


def common_ending(first: Path, second: Path) -> Path:
    backwards = zip(reversed(first.parts), reversed(second.parts), strict=False)
    shared = [part for part, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], backwards)]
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
    """The tokens of each definition without its comments, by name. Overloads share an entry."""
    language, found = language_of(path), dict[str, list[str]]()
    if language == "other" and path.suffix and split is None:  # the standard headers have no suffix
        return found
    comment, token = _PYTHON_SYNTAX if language == "python" else _C_SYNTAX
    with suppress(UsageError, SourceTooLarge):
        text = decode(read_bytes(path))
        fragments = outline_of(text, language, split if language == "other" else None).definitions
        for fragment in fragments if "\0" not in text else ():
            code = re.sub(rf"({_STRING})|{comment}", r"\1", fragment.text)
            found.setdefault(fragment.name, []).extend(re.findall(token, code, re.MULTILINE))
    return found
