"""A planted fault, as data."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from assay.problem import Source
from assay.text import one_line, shortened

Category = Literal[
    "bounds", "tail", "index", "barrier", "atomic", "initial-value", "max-subtraction", "epsilon",
    "precision", "index-type", "operator", "constant", "ignored", "own",
    "in-place", "layout", "address", "rounding",
]  # fmt: skip
Place = Literal["python", "triton", "host", "device"]

LARGEST_EPSILON = 1e-3
_PERTURBATION = 1.05


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Change(NamedTuple):
    """What a fault does to some text. Its edits do not overlap."""

    category: Category
    what: str
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Mutant:
    id: str
    category: Category
    description: str
    file: str
    line: int
    edits: tuple[Edit, ...]
    place: Place

    def applied_to(self, source: Source) -> Source:
        return with_file(source, self.file, edited(files_of(source)[self.file], self.edits))

    def diff(self, source: Source) -> str:
        before = files_of(source)[self.file]
        sides = before.split("\n"), edited(before, self.edits).split("\n")
        lines = difflib.unified_diff(*sides, f"a/{self.file}", f"b/{self.file}", n=2, lineterm="")
        return "\n".join(shortened(line, 400) for line in lines)


def edited(text: str, edits: Iterable[Edit]) -> str:
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def perturbed(value: float) -> str:
    return repr(float(f"{value * _PERTURBATION:.9g}")) if value else "0.05"


def described(change: Change, text: str) -> str:
    start, end, replacement = change.edits[0]
    old, new = (shortened(one_line(each), 70) for each in (text[start:end], replacement))
    return f"{change.what}: `{old}` → `{new}`"


def files_of(source: Source) -> dict[str, str]:
    """A solution's own text only describes its files."""
    has_own_text = source.name not in source.companions and not source.text.startswith('{"kind":"solution"')
    return ({source.name: source.text} if has_own_text else {}) | source.companions


def with_file(source: Source, name: str, text: str) -> Source:
    if name in source.companions:
        return source.model_copy(update={"companions": {**source.companions, name: text}})
    return source.model_copy(update={"text": text})
