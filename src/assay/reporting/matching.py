"""Finds the same problem in two runs, however each spelt its path."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from assay.reporting.samples import Run, Sample


class _Problem(NamedTuple):
    name: str
    path: tuple[str, ...]
    content: frozenset[tuple[str, str]]
    """The hashes of its files. Empty while it has no verdict."""


def match(first: Run, second: Run) -> dict[str, str]:
    """The second run's name for each problem that both have."""
    ours, theirs = _problems(first), _problems(second)
    matches: dict[str, str] = {}

    def take(pairs: Iterator[tuple[_Problem, _Problem]]) -> None:
        for one, other in list(pairs):
            matches[ours.pop(one.name).name] = theirs.pop(other.name).name

    for key in (
        lambda each: (each.content, each.path),  # a run may hold one content under several names
        lambda each: each.content and (each.content, each.path[-1:]),
        lambda each: each.content,
    ):
        take(_with_equal(key, list(ours.values()), list(theirs.values())))
    take(_by_path(list(ours.values()), list(theirs.values())))
    return matches


def _problems(run: Run) -> dict[str, _Problem]:
    return {name: _Problem(name, _path(name), _content(samples)) for name, samples in run.problems.items()}


def _path(name: str) -> tuple[str, ...]:
    return tuple(part for part in PurePath(os.path.normpath(name)).parts if part != "..")


def _content(samples: Sequence[Sample]) -> frozenset[tuple[str, str]]:
    hashes = next((sample.hashes for sample in samples if sample), {})
    return frozenset(each for each in hashes.items() if each[0].partition("/")[0] == "problem")


def _with_equal(
    key: Callable[[_Problem], Hashable], ours: Sequence[_Problem], theirs: Sequence[_Problem]
) -> Iterator[tuple[_Problem, _Problem]]:
    waiting: defaultdict[Hashable, deque[_Problem]] = defaultdict(deque)
    for other in theirs:
        waiting[key(other)].append(other)
    for one in ours:
        if key(one) and waiting[key(one)]:
            yield one, waiting[key(one)].popleft()


def _by_path(ours: Sequence[_Problem], theirs: Sequence[_Problem]) -> Iterator[tuple[_Problem, _Problem]]:
    """Where a content is unknown: one path must be the end of the other, and of no third."""
    pairs = {*_endings(ours, theirs), *((one, other) for other, one in _endings(theirs, ours))}
    lefts, rights = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    for one, other in pairs:
        if lefts[one] == rights[other] == 1 and not (one.content and other.content):
            yield one, other


def _endings(longer: Sequence[_Problem], shorter: Sequence[_Problem]) -> Iterator[tuple[_Problem, _Problem]]:
    by_path = {each.path: each for each in shorter}
    for each in longer:
        endings = (each.path[start:] for start in range(len(each.path)))
        if found := next(filter(None, map(by_path.get, endings)), None):
            yield each, found
