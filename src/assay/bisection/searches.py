"""The two search algorithms: for the first failing prefix, and for a minimal failing subset."""

import re
from collections.abc import Callable, Iterator, Sequence

from assay.bisection.source.outline import Fragment

_NAME = re.compile(r"[A-Za-z_]\w*")


def first_failing(count: int, fails: Callable[[int], bool | None]) -> tuple[int | None, int]:
    """The longest length known to pass, and the shortest known to fail. `count` is known to fail.

    `fails` returns None for a length that is inconclusive. The search then continues above and below it.
    """
    passing, failing, unknown = 0, count, list[int]()
    while True:
        between = sorted(each for each in unknown if passing < each < failing)
        gaps = [(passing, between[0]), (between[-1], failing)] if between else [(passing, failing)]
        start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
        if end - start <= 1:
            break
        middle = (start + end) // 2
        if (result := fails(middle)) is None:
            unknown.append(middle)
        else:
            passing, failing = (passing, middle) if result else (middle, failing)
    if passing or (result := fails(0)) is False:
        return passing, failing
    return None, 0 if result else failing


def reductions(
    definitions: Sequence[Fragment], count: int, fails: Callable[[list[int]], bool]
) -> Iterator[list[int]]:
    """Ever smaller failing subsets of the prefix, each with its last definition. The final one is minimal."""
    kept, tried = list(range(count)), set[tuple[int, ...]]()

    def is_better(trial: list[int]) -> bool:
        is_new = len(trial) < len(kept) and tuple(trial) not in tried
        tried.add(tuple(trial))
        return is_new and fails(trial)

    # Each set that still stalls costs a whole timeout, so a good guess saves minutes.
    if is_better(guess := _used_by_last(definitions[:count])):
        yield (kept := guess)
    size = max(1, (len(kept) - 1) // 2)
    while True:
        before, end = len(kept), len(kept) - 1
        while end > 0:  # from the end, since a definition can only go after those that use it
            start = max(0, end - size)
            if is_better(trial := kept[:start] + kept[end:]):
                yield (kept := trial)
            end = start
        if size == 1 and len(kept) == before:
            return
        size = max(1, size // 2)


def _used_by_last(definitions: Sequence[Fragment]) -> list[int]:
    """The last definition, all that it refers to directly or indirectly, and all without a plain name."""
    by_name: dict[str, list[int]] = {}
    pending = [len(definitions) - 1]
    for position, fragment in enumerate(definitions):
        name = fragment.name.rpartition("::")[2]
        is_plain = _NAME.fullmatch(name) and not fragment.text.lstrip().startswith("using namespace")
        (by_name.setdefault(name, []) if is_plain else pending).append(position)
    needed: set[int] = set()
    while pending:
        needed.add(position := pending.pop())
        for name in set(_NAME.findall(definitions[position].text)):
            pending += by_name.pop(name, [])
    return sorted(needed)
