"""What the faults need to know about one C function: which of its expressions are data, and which indices."""

import math
import re

from tree_sitter import Node

from assay.mutation.generation.c_code import Function, Snippet, declared_name, walk
from assay.mutation.generation.mutant import Category, Change, Edit

_FLOAT_TYPE = re.compile(r"float|double|[hH]alf|bf16|scalar|acc|^\w?T$")
_INTEGER_TYPE = re.compile(r"\b(?:int|long|short|unsigned|size_t|u?int\d+_t|index_t|ptrdiff_t)\b")
_FLOAT_FUNCTION = re.compile(
    r"(?:std::|__)?(?:exp2?|expm1|log(?:1p|2)?|r?sqrt|tanh|erf|pow|sin|cos|fm(?:ax|in|a)|fabs|fdivide)f?$"
)
_HUGE = re.compile(
    r"INFINITY|(?:FLT|DBL)_MAX|HUGE_VAL|CUDART_INF|numeric_limits<.*>::(?:infinity|max|lowest)"
)
_MOST_DEPTH = 60


class Scope:
    def __init__(self, snippet: Snippet, function: Function) -> None:
        self.of = snippet.of
        self.function = function
        self.text = snippet.of(function.body)
        self.launches = not function.is_on_device and "<<<" in self.text
        self.types: dict[str, str] = {}
        self.pointers: set[str] = set()
        self.parameters: list[str] = []
        self._tensors: dict[str, str] = {}
        """For each local pointer, the tensor that it points into."""
        for node in walk(function.node):
            if node.type in ("declaration", "parameter_declaration", "optional_parameter_declaration"):
                self._declare(node)

    def change(self, category: Category, what: str, node: Node, text: str) -> Change:
        return Change(category, what, (Edit(node.start_byte, node.end_byte, text),))

    def number(self, node: Node) -> float | None:
        node = bare(node)
        try:
            return float(self.of(node).rstrip("fFlLuU")) if node.type == "number_literal" else None
        except ValueError:
            return None

    def is_float_literal(self, node: Node) -> bool:
        value = self.number(node)
        return value is not None and math.isfinite(value) and bool(re.search(r"[.eE]", self.of(bare(node))))

    def is_huge(self, node: Node) -> bool:
        """A stand-in for infinity, of either sign."""
        if node.type == "number_literal":
            return self.is_float_literal(node) and abs(self.number(node) or 0) >= 1e9
        if node.type == "unary_expression" and self.of(node).startswith("-"):
            return self.is_huge(node.named_children[-1])
        named = node.child_by_field_name("function") if node.type == "call_expression" else node
        return node.type in ("identifier", "call_expression") and bool(_HUGE.search(self.of(named)))

    def is_data(self, node: Node, depth: int = 0) -> bool:
        node = bare(node)
        if node.type == "number_literal":
            return self.is_float_literal(node)
        if node.type == "identifier":
            return self.of(node) not in self.pointers and (self.has_floats(node) or self.is_huge(node))
        if node.type in ("subscript_expression", "field_expression", "pointer_expression"):
            return self.has_floats(node)
        if node.type == "cast_expression":
            return bool(_FLOAT_TYPE.search(self.of(node.child_by_field_name("type"))))
        if node.type == "call_expression":
            name = self.of(node.child_by_field_name("function"))
            if _FLOAT_FUNCTION.match(name) or _FLOAT_TYPE.search(name.partition("_cast<")[2].rstrip(">")):
                return True
            if "_cast<" in name:
                return False
        parts = node.named_children[1:] if node.type == "conditional_expression" else node.named_children
        return depth < _MOST_DEPTH and any(self.is_data(part, depth + 1) for part in parts)

    def has_floats(self, node: Node) -> bool:
        return bool(_FLOAT_TYPE.search(self.types.get(self.root_name(node), "")))

    def root_name(self, node: Node) -> str:
        """The variable that an element, a member or a dereference belongs to."""
        node = bare(node)
        while node.type in ("subscript_expression", "field_expression", "pointer_expression"):
            node = bare(node.named_children[0])
        return self.of(node) if node.type == "identifier" else ""

    def origin(self, node: Node) -> str:
        """As `root_name`, but the tensor's name for a pointer to its data."""
        name = self.root_name(node)
        return self._tensors.get(name, name)

    def other_size(self, name: str) -> str:
        """The next whole number among the parameters, with which this one could be confused."""
        sizes = [
            each
            for each in self.parameters
            if each not in self.pointers and _INTEGER_TYPE.search(self.types[each])
        ]
        return sizes[sizes.index(name) - 1] if name in sizes and sizes[1:] else ""

    def _declare(self, node: Node) -> None:
        kind = self.of(node.child_by_field_name("type"))
        for declarator in node.children_by_field_name("declarator"):
            if not (name := self.of(declared_name(declarator))):
                continue
            value = declarator.child_by_field_name("value")
            self.types[name] = "float" if kind == "auto" and value and self.is_data(value) else kind
            if re.search(r"[*\[]", self.of(declarator).partition("=")[0]):
                self.pointers.add(name)
            if tensor := re.match(r"(\w+)\.\w*data_ptr", self.of(value)):
                self._tensors[name] = tensor[1]
            if node.type != "declaration" and node.end_byte <= self.function.body.start_byte:
                self.parameters.append(name)


def bare(node: Node) -> Node:
    while node.type == "parenthesized_expression" and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def operands(node: Node) -> tuple[Node, str, Node] | None:
    left, operator, right = (node.child_by_field_name(name) for name in ("left", "operator", "right"))
    return (left, operator.type, right) if left and operator and right else None
