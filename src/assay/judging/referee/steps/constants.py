"""Decides which of the candidate's constant tensors stand for the reference's, whatever their names."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from assay.judging.protocol.worker import Constant

Moves = dict[int, tuple[float, int]]
_Likeness = tuple[int, str]


@dataclass
class Pairing:
    reference: Moves = field(default_factory=dict)
    candidate: Moves = field(default_factory=dict)
    with_copies: Moves = field(default_factory=dict)
    """Also moves the candidate's further tensors of the same size and value."""
    missing: list[str] = field(default_factory=list)
    """The reference's tensors for which the candidate has nothing. They are moved all the same."""
    unmatched: list[str] = field(default_factory=list)
    """Those that it may hold in another form, such as joined, padded or transposed. They stay."""


def pair_constants(
    reference: Sequence[Constant], candidate: Sequence[Constant], seed_for: Callable[[str], int]
) -> Pairing:
    pairing, groups, offered = Pairing(), _grouped(reference), _grouped(candidate)
    spare = [
        each
        for likeness, group in offered.items()
        for each in _ranked(group, groups.get(likeness, []))[len(groups.get(likeness, [])) :]
    ]
    for likeness, wanted in groups.items():
        found = _ranked(offered.get(likeness, []), wanted)
        names, chosen = [each.name for each in wanted], found[: len(wanted)]
        is_short = len(found) < len(wanted)
        if _is_transposed(wanted, chosen) or (is_short and any(_may_hold(each, wanted[0]) for each in spare)):
            pairing.unmatched += names
            continue
        if is_short:
            pairing.missing += [name for name in names if name not in {each.name for each in found}]
        # Only names can tell tensors of one size and value apart. Without them, all get the same values.
        by_name = sorted(names) == sorted(each.name for each in chosen) and len(found) == len(wanted)
        for moves, tensors in (
            (pairing.reference, wanted),
            (pairing.candidate, chosen),
            (pairing.with_copies, found),
        ):
            moves |= {
                each.number: (each.value, seed_for(f"{likeness} {each.name * by_name}")) for each in tensors
            }
    return pairing


def _grouped(constants: Sequence[Constant]) -> dict[_Likeness, list[Constant]]:
    groups = defaultdict(list)
    for each in constants:
        groups[math.prod(each.shape), f"{each.value:.2g}"].append(each)  # its type may be narrower
    return dict(groups)


def _ranked(found: Sequence[Constant], wanted: Sequence[Constant]) -> list[Constant]:
    """The likeliest counterparts first."""
    names, kinds = {each.name for each in wanted}, {each.kind for each in wanted}
    endings = {name.rpartition(".")[2] for name in names}
    return sorted(
        found,
        key=lambda each: (
            each.name not in names,
            each.name.rpartition(".")[2] not in endings,
            each.kind not in kinds,
        ),
    )


def _may_hold(spare: Constant, wanted: Constant) -> bool:
    size, wanted_size = math.prod(spare.shape), math.prod(wanted.shape)
    return spare.kind == wanted.kind and (
        size == wanted_size or (size > wanted_size and spare.value == wanted.value)
    )


def _is_transposed(wanted: Sequence[Constant], found: Sequence[Constant]) -> bool:
    ours, theirs = (
        {tuple(size for size in each.shape if size > 1) for each in side} for side in (wanted, found)
    )
    return any(sorted(shape) == sorted(other) for shape in theirs - ours for other in ours)
