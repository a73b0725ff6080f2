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


def match(first: Run, second: Run) -> tuple[dict[str, str], list[str]]:
    """The second run's name for each problem that both have, and the names of those that were edited."""
    ours, theirs = _problems(first), _problems(second)
    by_path = list(_by_path(list(ours.values()), list(theirs.values())))
    matches, edited = {}, []
    for key in (
        lambda each: (each.content, each.path),  # a run may hold one content under several names
        lambda each: each.content and (each.content, each.path[-1:]),
        lambda each: each.content,
    ):
        for one, other in _with_equal(key, list(ours.values()), list(theirs.values())):
            matches[ours.pop(one.name).name] = theirs.pop(other.name).name
    for one, other in by_path:
        if one.name in ours and other.name in theirs:
            del ours[one.name], theirs[other.name]
            if one.content and other.content:
                edited.append(one.name)
            else:
                matches[one.name] = other.name
    return matches, edited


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
    """Those whose paths end alike, and unlike any other's in either run. The longest endings come first."""
    left, right = _by_own_ending(ours), _by_own_ending(theirs)
    for ending in sorted((each for each in left if each in right), key=len, reverse=True):
        yield left[ending], right[ending]


def _by_own_ending(problems: Sequence[_Problem]) -> dict[tuple[str, ...], _Problem]:
    endings = [(each.path[start:], each) for each in problems for start in range(len(each.path))]
    counts = Counter(ending for ending, _ in endings)
    return {ending: each for ending, each in endings if counts[ending] == 1 or ending == each.path}
