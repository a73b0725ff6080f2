"""Finds the C, C++ and CUDA code of a candidate, in its files and in Python's strings, and parses it."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import tree_sitter
import tree_sitter_cuda
from tree_sitter import Node

from assay.building.literals import Literal, string_literals
from assay.mutation.generation.mutant import Edit

_SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".inl")
_HAS_FUNCTION = re.compile(r"\)\s*(?:const\s*)?\{[^;]*;")
# The grammar does not know these.
_ATTRIBUTE = re.compile(r"\b(?:__align__|__cluster_dims__|__maxnreg__)\s*\([^()]*\)|\b__grid_constant__\b")
_ON_DEVICE = re.compile(r"\b__(?:global|device)__\b")
_WRAPPERS = ("template_declaration", "linkage_specification")


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    node: Node
    body: Node
    head: str
    """All that comes before its body."""

    @property
    def is_on_device(self) -> bool:
        return bool(_ON_DEVICE.search(self.head))

    @property
    def whole(self) -> Node:
        """With its template parameters and its linkage."""
        node = self.node
        while node.parent and node.parent.type in _WRAPPERS:
            node = node.parent
        return node


@dataclass(frozen=True, eq=False)
class Snippet:
    """Offsets into its text are those of its tree too."""

    file: str
    text: str
    literal: Literal | None = None

    @functools.cached_property
    def root(self) -> Node:
        plain = _ATTRIBUTE.sub(lambda found: " " * len(found[0]), self.text.replace("\0", "_"))
        parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cuda.language()))
        return parser.parse(plain.encode("ascii", errors="replace")).root_node

    @functools.cached_property
    def functions(self) -> list[Function]:
        found = []
        for node in walk(self.root, stop_at=("function_definition",)):
            name = declared_name(node) if node.type == "function_definition" else None
            if name and (body := node.child_by_field_name("body")):
                found.append(
                    Function(self.of(name), node, body, self.text[node.start_byte : body.start_byte])
                )
        return found

    def of(self, node: Node | None) -> str:
        return self.text[node.start_byte : node.end_byte] if node else ""

    def offset_in_file(self, offset: int) -> int:
        return self.literal.offsets[min(offset, len(self.text) - 1)] if self.literal else offset

    def in_file(self, edits: Sequence[Edit], file_text: str) -> tuple[Edit, ...] | None:
        """None where Python's escapes or replacement fields are in the way. The lines keep their numbers."""
        moved = []
        for start, end, text in edits:
            first, old = self.offset_in_file(start), self.text[start:end]
            if file_text[first : first + len(old)] != old or (self.literal and re.search(r"[\0\\]", text)):
                return None
            moved.append(Edit(first, first + len(old), text + "\n" * (old.count("\n") - text.count("\n"))))
        return tuple(moved)


def snippets_in(files: Mapping[str, str]) -> list[Snippet]:
    snippets = [Snippet(name, text) for name, text in files.items() if name.endswith(_SUFFIXES)]
    for name, text in files.items():
        literals = () if name.endswith(_SUFFIXES) else string_literals(text)
        snippets += [Snippet(name, each.text, each) for each in literals if _HAS_FUNCTION.search(each.text)]
    return snippets


def walk(root: Node, stop_at: Sequence[str] = ()) -> Iterator[Node]:
    """In the order of the text. It does not enter nodes of the types `stop_at`."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if node.type not in stop_at:
            pending += reversed(node.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def declared_name(node: Node | None) -> Node | None:
    while node and node.type not in ("identifier", "field_identifier", "qualified_identifier"):
        wraps = node.type in ("reference_declarator", "parenthesized_declarator") and node.named_children
        node = node.named_children[-1] if wraps else node.child_by_field_name("declarator")
    return node
