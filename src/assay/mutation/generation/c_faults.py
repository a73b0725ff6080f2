"""The faults that can be planted in C, C++ and CUDA. None only makes a loop endless."""

import re
from collections.abc import Callable, Iterator

from tree_sitter import Node

from assay.mutation.generation.c_code import Function, Snippet, ancestors, walk
from assay.mutation.generation.c_scope import Scope, bare, operands
from assay.mutation.generation.mutant import LARGEST_EPSILON, Change, Edit, perturbed

Changes = Iterator[Change]

_NO_PART_OF_THE_RESULT = re.compile(r"CHECK|ASSERT|assert|ERROR|WARN|printf|^PYBIND11|^TORCH_LIBRARY")
_FIXED_AT_COMPILE_TIME = (
    *("template_argument_list", "array_declarator", "case_statement", "static_assert_declaration"),
    "gnu_asm_expression",
)
_OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_ON_DATA = {"+": "-", "-": "+", "*": "+", "/": "*", "<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "!="}
_OTHER_FUNCTION = {
    **{"max": "min", "min": "max", "fmax": "fmin", "fmin": "fmax", "exp": "exp2", "log": "log2"},
    **{"rsqrt": "sqrt", "tanh": "erf", "erf": "tanh", "log1p": "log", "expm1": "exp", "sin": "cos"},
    **{"cos": "sin", "floor": "ceil", "ceil": "floor"},
}
_CALL = re.compile(r"(?P<prefix>(?:std)?::)?(?:__)?(?P<name>\w+?)(?P<suffix>(?<!er)f)?")
_EPSILON = re.compile(r"(?i)^k?_?eps(ilon)?_?$")
_PRAGMA = re.compile(r"#\s*pragma\s+omp\s+(?:(barrier)|atomic|critical).*|reduction\s*\([^()]*\)")


def changes_in(snippet: Snippet, function: Function) -> Changes:
    if _NO_PART_OF_THE_RESULT.search(function.name):
        return
    scope, skip_until = Scope(snippet, function), 0
    for node in walk(function.body, stop_at=("ERROR", *_FIXED_AT_COMPILE_TIME)):
        if node.type == "call_expression" and _NO_PART_OF_THE_RESULT.search(_callee(scope, node)):
            skip_until = max(skip_until, node.end_byte)
        if node.start_byte >= skip_until and not node.has_error:
            for fault in _FAULTS.get(node.type, ()):
                yield from fault(scope, node)


def constants_in(snippet: Snippet) -> Changes:
    """Floats outside all functions. Whole numbers there are mostly tuning, where any value is right."""
    for node in walk(snippet.root, stop_at=("function_definition", "ERROR")):
        found = re.fullmatch(r"\(?(\d*\.\d*(?:[eE]-?\d+)?|\d+[eE]-?\d+)(f?)\)?\s*(?://.*)?", snippet.of(node))
        if node.type in ("preproc_arg", "number_literal") and found and found[1] != ".":
            start, value = node.start_byte + found.start(1), float(found[1])
            if 0 < value <= LARGEST_EPSILON:
                yield Change("epsilon", "no epsilon", (Edit(start, start + len(found[1]), "0.0"),))
            elif value:
                yield Change("constant", "constant", (Edit(start, start + len(found[1]), perturbed(value)),))


def _operator(scope: Scope, node: Node, new: str) -> str:
    old = node.child_by_field_name("operator")
    assert old
    text = scope.of(node)
    return text[: old.start_byte - node.start_byte] + new + text[old.end_byte - node.start_byte :]


def _bounds(scope: Scope, node: Node) -> Changes:
    parts = operands(node)
    if not parts or parts[1] not in _OFF_BY_ONE or scope.is_data(node):
        return
    left, operator, right = parts
    owner = next(each for each in ancestors(node) if not _is_logic(each))
    is_loop = owner.type in ("for_statement", "while_statement")
    if not (is_loop and operator == ">"):  # a halved counter stays at zero
        yield scope.change("bounds", "off by one", node, _operator(scope, node, _OFF_BY_ONE[operator]))
    if is_loop and operator == ">":
        yield scope.change("tail", "last step lost", node, f"{scope.of(left)} > {scope.of(right)} + 1")
    elif operator in ("<", ">=") and scope.number(right) != 0:
        shorter = f"{scope.of(left)} {operator} ({scope.of(right)}) - 1"
        yield scope.change("tail", "last element lost", node, shorter)
    if owner.type in ("if_statement", "conditional_expression"):
        yield scope.change("bounds", "guard dropped", node, "0" if _turns_away(scope, node, owner) else "1")


def _is_logic(node: Node) -> bool:
    is_joint = node.type == "binary_expression" and (operands(node) or "  ")[1] in ("&&", "||")
    return is_joint or node.type in ("parenthesized_expression", "condition_clause")


def _turns_away(scope: Scope, guard: Node, owner: Node) -> bool:
    joint = next(each for each in ancestors(guard) if each.type != "parenthesized_expression")
    if parts := operands(joint):
        return parts[1] == "||"
    return bool(
        re.match(r"\{?\s*(return\s*;|continue|break)", scope.of(owner.child_by_field_name("consequence")))
    )


def _first_step(scope: Scope, node: Node) -> Changes:
    start = node.child_by_field_name("initializer")
    for each in walk(start) if start else ():
        if (
            each.type == "number_literal"
            and scope.of(each) == "0"
            and each.parent
            and each.parent.type == "init_declarator"
        ):
            yield scope.change("bounds", "first element lost", each, "1")


def _indices(scope: Scope, node: Node) -> Changes:
    parts = operands(node)
    if not parts or scope.is_data(node):
        return
    left, operator, right = parts
    inner = operands(bare(left))
    if operator in ("&&", "||"):
        yield scope.change(
            "operator", "operator", node, _operator(scope, node, "||" if operator == "&&" else "&&")
        )
    elif operator == "/" and (count := _rounded_up(scope, left, right)):
        yield scope.change("tail", "last block lost", node, f"({count}) / {scope.of(right)}")
    elif operator in "/%" and not scope.launches:
        yield scope.change(
            "index", "quotient and remainder", node, _operator(scope, node, "%/"[operator == "%"])
        )
    elif operator == "+" and inner and inner[1] == "*" and not scope.launches:
        row, stride, column = scope.of(inner[0]), scope.of(inner[2]), scope.of(right)
        if scope.root_name(right) not in scope.pointers:
            yield scope.change("index", "indices swapped", node, f"({column}) * {stride} + {row}")
        yield scope.change("index", "offset lost", node, column)
    elif operator == "*" and not scope.launches and (other := scope.other_size(scope.of(right))):
        yield scope.change("index", "wrong stride", node, f"{scope.of(left)} * {other}")
    elif operator == "-" and scope.of(right) in scope.parameters:
        yield scope.change("ignored", "parameter ignored", node, scope.of(left))


def _rounded_up(scope: Scope, dividend: Node, divisor: Node) -> str:
    """The count in `(count + divisor - 1) / divisor`."""
    size = scope.number(divisor)
    step = re.escape(scope.of(divisor))
    less_one = f"|{int(size) - 1}" if size else ""
    found = re.fullmatch(rf"(?s)(.+?)\s*\+\s*(?:\(?{step}\s*-\s*1\)?{less_one})", scope.of(bare(dividend)))
    return found[1] if found else ""


def _arithmetic(scope: Scope, node: Node) -> Changes:
    parts = operands(node)
    if not parts or parts[1] not in _ON_DATA or not scope.is_data(node):
        return
    left, operator, right = parts
    if operator == "+" and _is_epsilon(scope, right):
        yield scope.change("epsilon", "no epsilon", node, scope.of(left))
        return
    yield scope.change("operator", "operator", node, f"({_operator(scope, node, _ON_DATA[operator])})")
    if operator in _OFF_BY_ONE:
        yield scope.change("operator", "tie", node, _operator(scope, node, _OFF_BY_ONE[operator]))
    for kept, lost in ((left, right), (right, left)) if operator in "+*" else ((left, right),):
        is_scalar = scope.root_name(lost) not in scope.pointers
        if operator in "+-*/" and scope.origin(lost) in scope.parameters[not is_scalar :]:
            yield scope.change("ignored", "parameter ignored", node, scope.of(kept))


def _is_epsilon(scope: Scope, node: Node) -> bool:
    value = scope.number(node)
    return bool(_EPSILON.match(scope.of(bare(node)))) or (value is not None and 0 < value <= LARGEST_EPSILON)


def _accumulation(scope: Scope, node: Node) -> Changes:
    parts = operands(node)
    if not parts or parts[1] not in ("+=", "-=", "*=", "/=") or not scope.is_data(parts[0]):
        return
    total, operator, term = scope.of(parts[0]), parts[1], scope.of(parts[2])
    yield scope.change("operator", "operator", node, _operator(scope, node, "="))
    if parts[0].type == "identifier" and scope.origin(parts[2]) in scope.parameters[1:]:
        yield scope.change("ignored", "parameter ignored", node, "(void)0")
    if operator == "+=" and "++" not in total:
        exact = f"{total} + ({term})"
        rounded = (
            f"__uint_as_float((__float_as_uint({exact}) + 0x1000u) & 0xffffe000u)"
            if scope.function.is_on_device
            else f"(float)(_Float16)({exact})"
        )
        yield scope.change("precision", "sum in half precision", node, f"{total} = {rounded}")


def _number(scope: Scope, node: Node) -> Changes:
    value, parent = scope.number(node), node.parent
    assert parent
    if value is None or scope.is_huge(node) or (scope.launches and not scope.is_float_literal(node)):
        return
    suffix = "f" * scope.of(node).endswith("f")
    declared = parent.type == "init_declarator" and scope.has_floats(parent.named_children[0])
    if declared and value in (0, 1):
        yield scope.change("initial-value", "initial value", node, f"{1 - value}{suffix}")
    elif scope.is_float_literal(node) and not (
        parent.type == "binary_expression" and _is_epsilon(scope, node)
    ):
        if _is_epsilon(scope, node):
            yield scope.change("epsilon", "no epsilon", node, f"0.0{suffix}")
        else:
            yield scope.change("constant", "constant", node, perturbed(value) + suffix)
    elif not scope.is_float_literal(node) and value >= 2:
        whole = int(value)
        yield scope.change(
            "constant", "constant", node, str(whole // 2 if whole > 2 and whole % 2 == 0 else whole + 1)
        )


def _infinity(scope: Scope, node: Node) -> Changes:
    if scope.is_huge(node) and not (node.parent and scope.is_huge(node.parent)):
        yield scope.change("initial-value", "zero for infinity", node, "0.0f")


def _sign(scope: Scope, node: Node) -> Changes:
    if scope.of(node).startswith("-") and scope.is_data(node) and not scope.is_huge(node):
        yield scope.change("operator", "sign lost", node, scope.of(node.named_children[-1]))


def _callee(scope: Scope, call: Node) -> str:
    return scope.of(call.child_by_field_name("function"))


def _arguments(call: Node) -> list[Node]:
    listed = call.child_by_field_name("arguments")
    return [each for each in listed.named_children if each.type != "comment"] if listed else []


def _coordination(scope: Scope, node: Node) -> Changes:
    name, arguments = _callee(scope, node), list(map(scope.of, _arguments(node)))
    if re.fullmatch(r"__sync(threads|warp)|__threadfence\w*|\w+\.sync|cg::sync", name):
        yield scope.change("barrier", "barrier dropped", node, "(void)0")
    elif (atomic := re.fullmatch(r"(?:gpuA|a)tomic(Add|Sub|Max|Min)", name)) and len(arguments) == 2:
        place, value = f"*({arguments[0]})", arguments[1]
        update = f"{atomic[1].lower()}({place}, {value})"
        plain = {"Add": f"+= {value}", "Sub": f"-= {value}"}.get(atomic[1], f"= {update}")
        yield scope.change("atomic", "update not atomic", node, f"({place} {plain})")
    elif re.fullmatch(r"(cudaMemset(Async)?|(std::)?memset)", name):
        yield scope.change(
            "initial-value", "memory not cleared", node, "cudaSuccess" if "cuda" in name else "0"
        )
    elif re.fullmatch(r"(torch|at)::zeros(_like)?", name) and (
        callee := node.child_by_field_name("function")
    ):
        yield scope.change("initial-value", "memory not cleared", callee, name.replace("zeros", "empty"))
    elif name.endswith(".size") and arguments in (["0"], ["1"], ["2"], ["3"]):
        yield scope.change("index", "wrong axis", node, f"{name}({abs(int(arguments[0]) - 1)})")


def _mathematics(scope: Scope, node: Node) -> Changes:
    found, arguments = _CALL.fullmatch(_callee(scope, node)), _arguments(node)
    callee = node.child_by_field_name("function")
    if not (found and arguments and callee):
        return
    if other := _OTHER_FUNCTION.get(found["name"]):
        yield scope.change(
            "operator", "function", callee, f"{found['prefix'] or ''}{other}{found['suffix'] or ''}"
        )
    if found["name"] in ("sqrt", "fabs", "abs", "max", "min", "fmax", "fmin") and scope.is_data(node):
        kept = next((each for each in arguments if scope.number(each) is None), arguments[0])
        yield scope.change("operator", "function dropped", node, f"({scope.of(kept)})")
    if subtrahend := _subtracted_in_exp(scope, node):
        alike = [each for each in walk(scope.function.body) if _subtracted_in_exp(scope, each) == subtrahend]
        differences = [bare(_arguments(each)[0]) for each in alike]
        if alike[0] == node:  # all at once, or the answer would be wrong on any input
            edits = (
                Edit(each.start_byte, each.end_byte, scope.of(each.named_children[0])) for each in differences
            )
            yield Change("max-subtraction", "maximum not subtracted", tuple(edits))


def _rounding(scope: Scope, node: Node) -> Changes:
    name, callee = _callee(scope, node), node.child_by_field_name("function")
    if callee and re.fullmatch(r"(std::)?(l{0,2}(rint|round)|nearbyint)f?", name):
        yield scope.change("rounding", "truncated", callee, "truncf")
    elif callee and re.fullmatch(r"__float2u?int_rn", name):
        yield scope.change("rounding", "truncated", callee, f"{name[:-1]}z")
    elif (
        re.fullmatch(r"(std::)?max(<\w+>)?", name)
        and [scope.number(each) for each in _arguments(node)] == [None, 1]
        and not scope.is_data(node)
    ):
        yield scope.change("bounds", "guard against zero dropped", node, f"({scope.of(_arguments(node)[0])})")


def _memory(scope: Scope, node: Node) -> Changes:
    tensor, _, method = _callee(scope, node).partition(".")
    if tensor not in scope.parameters or scope.function.is_on_device:
        return
    if method == "contiguous":
        yield scope.change("layout", "not made contiguous", node, tensor)
    elif method == "stride" and [scope.of(each) for each in _arguments(node)] in (["0"], ["-2"]):
        yield scope.change("layout", "rows taken to be dense", node, f"{tensor}.size(-1)")
    elif "data_ptr" in method and tensor == scope.parameters[0]:
        yield scope.change(
            "address",
            "first input kept",
            node,
            f"[&] {{ static auto kept = {scope.of(node)}; return kept; }}()",
        )


def _stores(scope: Scope, node: Node) -> Changes:
    """Only in a function with several outputs, since one that writes nothing fails any test."""

    def written(each: Node) -> str:
        target = each.child_by_field_name("left") if each.type == "assignment_expression" else None
        is_store = (
            target and target.type == "subscript_expression" and scope.root_name(target) in scope.pointers
        )
        return scope.origin(target) if target and is_store else ""

    if (
        written(node) in scope.parameters
        and len(set(filter(None, map(written, walk(scope.function.body))))) > 1
    ):
        yield scope.change("in-place", "write dropped", node, "(void)0")


def _subtracted_in_exp(scope: Scope, node: Node) -> str:
    is_exp = node.type == "call_expression" and re.fullmatch(r"(std::|__)?exp2?f?", _callee(scope, node))
    parts = operands(bare(_arguments(node)[0])) if is_exp and _arguments(node) else None
    return scope.of(parts[2]) if parts and parts[1] == "-" else ""


def _axes(scope: Scope, node: Node) -> Changes:
    if found := re.fullmatch(r"(threadIdx|blockIdx)\.([xy])", scope.of(node)):
        other = f"{found[1]}.{'yx'[found[2] == 'y']}"
        if other in scope.text:
            yield scope.change("index", "wrong axis", node, other)


def _subscripts(scope: Scope, node: Node) -> Changes:
    inner, last = node.named_children[0], node.named_children[-1]
    if inner.type == "subscript_expression":
        swapped = scope.of(inner.named_children[0]) + scope.of(last) + scope.of(inner.named_children[-1])
        yield scope.change("index", "indices swapped", node, swapped)
    elif scope.root_name(inner) in scope.parameters and not scope.launches and scope.of(last) != "[0]":
        yield scope.change("index", "neighbour", node, f"{scope.of(inner)}[({scope.of(last)[1:-1]}) ^ 1]")


def _types(scope: Scope, node: Node) -> Changes:
    kind, text = node.child_by_field_name("type"), scope.of(node)
    if (
        kind is None
        or (node.parent and node.parent.type == "for_statement")
        or re.search(r"[*\[]", text.partition("=")[0])
    ):
        return
    name = scope.of(kind)
    computed = bool(re.search(r"=.*\*", text, re.DOTALL))
    if name == "double":
        yield scope.change("precision", "narrower type", kind, "float")
    elif computed and re.fullmatch(r"u?int64_t|size_t|(unsigned )?long( long)?", name):
        yield scope.change("index-type", "narrower index", kind, "int")
    elif computed and name in ("int", "unsigned", "unsigned int") and not scope.launches:
        yield scope.change("index-type", "narrower index", kind, "unsigned short")


def _pragmas(scope: Scope, node: Node) -> Changes:
    if "omp" in scope.of(node) and (found := _PRAGMA.search(scope.of(node))) and "simd" not in scope.of(node):
        edit = Edit(node.start_byte + found.start(), node.start_byte + found.end(), "")
        yield (
            Change("barrier", "barrier dropped", (edit,))
            if found[1]
            else Change("atomic", "update not atomic", (edit,))
        )


_FAULTS: dict[str, tuple[Callable[[Scope, Node], Changes], ...]] = {
    "binary_expression": (_bounds, _indices, _arithmetic),
    "assignment_expression": (_accumulation, _stores),
    "for_statement": (_first_step,),
    "number_literal": (_number, _infinity),
    "identifier": (_infinity,),
    "unary_expression": (_infinity, _sign),
    "call_expression": (_coordination, _mathematics, _infinity, _rounding, _memory),
    "field_expression": (_axes,),
    "subscript_expression": (_subscripts,),
    "declaration": (_types,),
    "preproc_call": (_pragmas,),
}
