"""All the mutants of a candidate, and the choice among them."""

import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from assay.mutation.generation import c_faults, python_faults
from assay.mutation.generation.c_code import Function, Snippet, snippets_in, walk
from assay.mutation.generation.mutant import Change, Edit, Mutant, Place, described, files_of
from assay.mutation.generation.python_code import parse, reached_functions
from assay.problem import Source
from assay.text import one_line

MAX_CHARACTERS = 1 << 20
# These say little about the arithmetic, so a small limit takes the others first.
_LAST_IN_TURN = ("address", "in-place", "layout", "rounding")


@dataclass(frozen=True)
class Site:
    """Where a mutant lies in C code. Its edits there count from the start of the snippet."""

    snippet: Snippet
    function: Function
    edits: tuple[Edit, ...]


@dataclass
class MutantSet:
    source: Source
    mutants: list[Mutant] = field(default_factory=list)
    sites: dict[str, Site] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _seen: Counter[str] = field(default_factory=Counter)
    _edits: set[tuple[str, tuple[Edit, ...]]] = field(default_factory=set)

    def add(self, file: str, function: str, place: Place, change: Change, description: str = "") -> str:
        """Returns its id, which no edit elsewhere in the file changes, or nothing if it is no new mutant."""
        text, edits = files_of(self.source)[file], change.edits
        old = [text[start:end] for start, end, _ in edits]
        ordered = sorted(edits)
        overlaps = any(first.end > second.start for first, second in itertools.pairwise(ordered))
        if overlaps or (file, edits) in self._edits or old == [edit.text for edit in edits]:
            return ""
        self._edits.add((file, edits))
        name = repr(
            [function, change.what, list(map(one_line, old)), [one_line(edit.text) for edit in edits]]
        )
        self._seen[name] += 1
        identifier = (
            f"{change.category}-{hashlib.sha256(f'{name}{self._seen[name]}'.encode()).hexdigest()[:8]}"
        )
        line = text.count("\n", 0, edits[0].start) + 1
        description = description or described(change, text)
        self.mutants.append(Mutant(identifier, change.category, description, file, line, edits, place))
        return identifier


def generate_mutants(
    source: Source, entries: Sequence[str], *, own_characters: int | None = None
) -> MutantSet:
    """Only the first `own_characters` of the main file are mutated, where the rest is Assay's."""
    generated, files = MutantSet(source), files_of(source)
    if sum(map(len, files.values())) > MAX_CHARACTERS:
        generated.notes.append(
            f"The source has over {MAX_CHARACTERS:,} characters, which is too much to mutate."
        )
        return generated
    names = Counter(word for text in files.values() for word in re.findall(r"\w+", text))
    for snippet in snippets_in(files):
        _add_c_mutants(generated, snippet, names)
    trees = {
        name: parse(text)
        for name, text in files.items()
        if name.endswith(".py") or (not source.is_compiled and name == source.name)
    }
    generated.notes += [
        f"{name} is not Python that can be parsed." for name, tree in trees.items() if not tree
    ]
    for function in reached_functions({name: tree for name, tree in trees.items() if tree}, entries):
        limit = own_characters if function.file == source.name else None
        try:
            for change in python_faults.changes_in(function, files[function.file]):
                is_in_launcher_too = change.category == "address" and generated.sites
                if not is_in_launcher_too and (limit is None or change.edits[0].start < limit):
                    generated.add(
                        function.file,
                        function.node.name,
                        "triton" if function.is_triton else "python",
                        change,
                    )
        except RecursionError:
            generated.notes.append(
                f"{function.file}:{function.node.lineno}: it is nested too deeply to mutate all of it."
            )
    return generated


def chosen(mutants: Iterable[Mutant], limit: int) -> list[Mutant]:
    """The categories take turns, so that rare faults are among them. The user's own always are."""
    groups: dict[str, list[Mutant]] = defaultdict(list)
    for mutant in sorted(mutants, key=lambda each: (each.category in _LAST_IN_TURN, each.id)):
        groups[mutant.category].append(mutant)
    own = groups.pop("own", [])
    in_turns = (each for turn in itertools.zip_longest(*groups.values()) for each in turn if each)
    return sorted([*own, *itertools.islice(in_turns, limit)], key=lambda each: (each.file, each.edits))


def _add_c_mutants(generated: MutantSet, snippet: Snippet, names: Counter[str]) -> None:
    text = files_of(generated.source)[snippet.file]
    if lines := list(dict.fromkeys(_unparsed_lines(snippet, text))):
        where = f"{snippet.file}:{', '.join(map(str, lines[:8]))}"
        generated.notes.append(f"{where}: the parser does not understand this, and only the rest is mutated.")
    for function in snippet.functions:
        if (
            function.is_on_device
            and names[function.name] == 1
            and "extern" not in snippet.of(function.whole)[:7]
        ):
            generated.notes.append(f"{function.name} is never called, so it is not mutated.")
            continue
        place: Place = "device" if function.is_on_device and "__host__" not in function.head else "host"
        for change in c_faults.changes_in(snippet, function):
            edits = snippet.in_file(change.edits, text)
            if edits and (
                name := generated.add(snippet.file, function.name, place, change._replace(edits=edits))
            ):
                generated.sites[name] = Site(snippet, function, change.edits)
    for change in c_faults.constants_in(snippet):
        if edits := snippet.in_file(change.edits, text):
            generated.add(snippet.file, "", "host", change._replace(edits=edits))


def _unparsed_lines(snippet: Snippet, file_text: str) -> Iterator[int]:
    for node in walk(snippet.root, stop_at=("ERROR",)) if snippet.root.has_error else ():
        if node.is_error or any(child.is_missing for child in node.children):
            yield file_text.count("\n", 0, snippet.offset_in_file(node.start_byte)) + 1
