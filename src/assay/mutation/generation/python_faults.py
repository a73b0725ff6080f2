"""The faults that can be planted in PyTorch code and in Triton kernels."""

import ast
import copy
import math
import re
from collections.abc import Iterator

from assay.mutation.generation.mutant import LARGEST_EPSILON, Category, Change, Edit, perturbed
from assay.mutation.generation.python_code import PythonFunction, Spans

Changes = Iterator[Change]

_OPERATORS: dict[type[ast.AST], str] = {ast.Add: "-", ast.Sub: "+", ast.Mult: "+", ast.Div: "*"}
_ON_INDICES: dict[type[ast.AST], str] = {ast.FloorDiv: "%", ast.Mod: "//"}
_OFF_BY_ONE: dict[type[ast.AST], str] = {ast.Lt: "<=", ast.LtE: "<", ast.Gt: ">=", ast.GtE: ">"}
_PAIRS = (
    *(("max", "min"), ("amax", "amin"), ("argmax", "argmin"), ("maximum", "minimum"), ("sigmoid", "tanh")),
    *(("rsqrt", "sqrt"), ("triu", "tril"), ("softmax", "log_softmax"), ("sin", "cos"), ("floor", "ceil")),
)
_OTHER_FUNCTION = {**dict(_PAIRS), **{b: a for a, b in _PAIRS}, "exp": "exp2", "log": "log2", "mean": "sum"}
_DROPPABLE = (
    "relu",
    "abs",
    "sqrt",
    "clamp",
    "triu",
    "tril",
    "hardtanh",
    "leaky_relu",
    "flip",
    "maximum",
    "clamp_min",
)
_ENTRY_POINTS = ("forward", "kernel", "reference")
_ROUNDING = ("round", "rint", "nearbyint", "llrint")
_REDUCTIONS = (
    "sum",
    "mean",
    "max",
    "min",
    "amax",
    "amin",
    "argmax",
    "argmin",
    "logsumexp",
    "prod",
    "var",
    "std",
)
_ALONG_AN_AXIS = ("softmax", "log_softmax", "cumsum", "cumprod")
_MODULES = re.compile(r"(torch|F|tl|nn|triton|math|libdevice)(\.\w+)*")
_EPSILON = re.compile(r"(?i)(self\.)?_?eps(ilon)?")
_STRUCTURAL = re.compile(
    r"size|view|reshape|permute|transpose|(un)?squeeze|flatten|expand|arange|range|empty|zeros|ones|program_id"
)


def changes_in(function: PythonFunction, text: str) -> Changes:
    mutator = _Mutator(function, Spans(text))
    changes = list(_changes_in_body(function, mutator))
    yield from changes
    if changes:  # a function that only passes its arguments on keeps no pointer
        yield from mutator.on_entry()


def _changes_in_body(function: PythonFunction, mutator: "_Mutator") -> Changes:
    pending: list[ast.AST] = list(reversed(function.node.body))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Assert | ast.Raise | ast.JoinedStr) or _called(node) == "print":
            continue
        yield from getattr(mutator, f"in_{type(node).__name__.lower()}", lambda _: ())(node)
        pending += reversed(list(ast.iter_child_nodes(node)))


def _text(node: ast.AST) -> str:
    is_atom = isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant)
    return ast.unparse(node) if is_atom else f"({ast.unparse(node)})"


def _called(node: ast.AST) -> str:
    if not isinstance(node, ast.Call):
        return ""
    return node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")


def _operands(call: ast.Call) -> list[ast.expr]:
    """A method's tensor comes first, as a function's does."""
    is_method = isinstance(call.func, ast.Attribute) and not _MODULES.fullmatch(ast.unparse(call.func.value))
    return [call.func.value, *call.args] if is_method and isinstance(call.func, ast.Attribute) else call.args


def _keyword(call: ast.Call, *names: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg in names), None)


def _float(node: ast.AST) -> float | None:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is float else None


def _is_epsilon(node: ast.AST) -> bool:
    return bool(_EPSILON.fullmatch(ast.unparse(node))) or 0 < (_float(node) or 0) <= LARGEST_EPSILON


class _Mutator:
    """A method for each kind of node."""

    def __init__(self, function: PythonFunction, spans: Spans) -> None:
        self._function = function.node
        self._triton = function.is_triton
        self._spans = spans
        self._parameters = [each.arg for each in function.node.args.args if each.arg != "self"]
        self._parents = {
            child: node for node in ast.walk(function.node) for child in ast.iter_child_nodes(node)
        }

    def on_entry(self) -> Changes:
        first = self._function.body[0]
        is_simple = isinstance(first, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
        if self._function.name in _ENTRY_POINTS and self._parameters and is_simple and not self._triton:
            name = self._parameters[0]
            kept = f"{name} = globals().setdefault('_kept', {{}}).setdefault({name}.shape, {name}); "
            yield self._change("address", "first input kept", first, kept + ast.unparse(first))

    def in_assign(self, node: ast.Assign) -> Changes:
        if isinstance(target := node.targets[0], ast.Subscript) and self._is_callers(target.value):
            yield self._change("in-place", "write dropped", node, "pass")

    def in_binop(self, node: ast.BinOp) -> Changes:
        left, right, kind = _text(node.left), _text(node.right), type(node.op)
        if kind is ast.MatMult:
            yield from self._product(node, node.left, node.right)
        elif kind is ast.Add and _is_epsilon(node.right):
            yield self._change("epsilon", "no epsilon", node, left)
        elif kind in _ON_INDICES and self._triton:
            yield self._change(
                "index", "quotient and remainder", node, f"({left} {_ON_INDICES[kind]} {right})"
            )
        elif kind in _OPERATORS and not re.search(r"_ptrs?\b", left):
            yield self._change("operator", "operator", node, f"({left} {_OPERATORS[kind]} {right})")
            if self._is_parameter(node.right):
                yield self._change("ignored", "parameter ignored", node, left)
            if kind is ast.Sub and self._is_maximum(node.right):
                yield from self._without_maximum(node)
            if kind is ast.Mult and (other := self._other_stride(right)):
                yield self._change("index", "wrong stride", node, f"({left} * {other})")

    def in_augassign(self, node: ast.AugAssign) -> Changes:
        if isinstance(node.target, ast.Name) and self._is_callers(node.target):
            pure = ast.unparse(ast.BinOp(node.target, node.op, node.value))
            yield self._change("in-place", "input not updated", node, f"{node.target.id} = {pure}")
        if not re.search(r"ptr|off", target := ast.unparse(node.target)):
            yield self._change("operator", "operator", node, f"{target} = {ast.unparse(node.value)}")

    def in_compare(self, node: ast.Compare) -> Changes:
        if len(node.ops) == 1 and (other := _OFF_BY_ONE.get(type(node.ops[0]))):
            left, right = _text(node.left), _text(node.comparators[0])
            is_bound = self._triton and other == "<="
            yield self._change(
                "bounds" if is_bound else "operator", "off by one", node, f"{left} {other} {right}"
            )
            if is_bound:
                yield self._change("tail", "last element lost", node, f"{left} < {right} - 1")

    def in_unaryop(self, node: ast.UnaryOp) -> Changes:
        if isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant):
            if re.fullmatch(r"float\('inf'\)|\w+\.inf", ast.unparse(node.operand)):
                yield self._change("initial-value", "zero for infinity", node, "0.0")
            else:
                yield self._change("operator", "sign lost", node, _text(node.operand))

    def in_constant(self, node: ast.Constant) -> Changes:
        parent, value = self._parents[node], _float(node)
        if node.value == "-inf":
            yield self._change("initial-value", "zero for infinity", node, "'0'")
        elif node.value == "ieee":
            yield self._change("precision", "narrower type", node, "'tf32'")
        elif value is not None and _is_epsilon(node):
            if not (isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add)):
                yield self._change("epsilon", "no epsilon", node, "0.0")
        elif value is not None and math.isfinite(value):
            is_start = getattr(parent, "arg", "") == "other" or isinstance(parent, ast.Assign)
            if value >= 1e9 or (is_start and value == 0):
                yield self._change("initial-value", "initial value", node, "0.0" if value else "1.0")
            else:
                yield self._change("constant", "constant", node, perturbed(value))
        elif type(node.value) is int and isinstance(parent, ast.BinOp) and not self._shapes(node):
            yield self._change("constant", "constant", node, str(node.value + 1))

    def in_attribute(self, node: ast.Attribute) -> Changes:
        narrower = {"float32": "float16", "float64": "float32", "int64": "int32"}.get(node.attr)
        if narrower and (self._triton or _called(self._parents[node]) == "to"):
            category: Category = "index-type" if narrower == "int32" else "precision"
            yield self._change(category, "narrower type", node, f"{ast.unparse(node.value)}.{narrower}")
        elif _EPSILON.fullmatch(ast.unparse(node)) and not isinstance(self._parents[node], ast.BinOp):
            yield self._change("epsilon", "no epsilon", node, "0.0")

    def in_return(self, node: ast.Return) -> Changes:
        computes = any(
            isinstance(each, ast.BinOp) or _called(each) in _OTHER_FUNCTION
            for each in ast.walk(self._function)
        )
        is_last = node is self._function.body[-1] and isinstance(node.value, ast.Call | ast.BinOp | ast.Name)
        uses_torch = computes or re.search(r"\b(torch|F|self)\.\w+\(", ast.unparse(self._function))
        if is_last and uses_torch and not self._triton and node.value and not self._shapes(node):
            result = f"result = {_text(node.value)}"
            lost = f"{result}.clone(); result[(-1,) * result.dim()] = 0; return result"
            yield self._change("tail", "last element lost", node, lost)
            rounded = f"{result}; return result.half().to(result.dtype)"
            yield self._change("precision", "result in half precision", node, rounded)

    def in_call(self, node: ast.Call) -> Changes:
        if re.fullmatch(r"self\.\w+", ast.unparse(node.func)):  # a layer, whatever it is called
            if len(node.args) == 1:
                yield self._change("ignored", "layer ignored", node, _text(node.args[0]))
            return
        name, operands = _called(node), _operands(node)
        if (other := _OTHER_FUNCTION.get(name)) and isinstance(node.func, ast.Attribute):
            yield self._change("operator", "function", node.func, f"{_text(node.func.value)}.{other}")
        if name in _DROPPABLE and operands:
            yield self._change("operator", "function dropped", node, _text(operands[0]))
        if name == "cdiv" and len(operands) == 2:
            yield self._change(
                "tail", "last block lost", node, f"({_text(operands[0])} // {_text(operands[1])})"
            )
        yield from self._memory_and_rounding(node, name, operands)
        yield from self._triton_call(node, name) if self._triton else self._torch_call(node, name, operands)

    def _memory_and_rounding(self, node: ast.Call, name: str, operands: list[ast.expr]) -> Changes:
        if not operands:
            return
        first = _text(operands[0])
        if name in _ROUNDING and isinstance(node.func, ast.Attribute):
            yield self._change("rounding", "truncated", node.func, f"{_text(node.func.value)}.trunc")
        elif name == "contiguous":
            yield self._change("layout", "not made contiguous", node, first)
        elif name == "stride" and operands[1:] and ast.unparse(operands[1]) in ("0", "-2"):
            yield self._change("layout", "rows taken to be dense", node, f"{first}.size(-1)")
        elif name == "max" and isinstance(node.func, ast.Name) and ast.unparse(operands[-1]) == "1":
            yield self._change("bounds", "guard against zero dropped", node, first)
        elif name == "store" and sum(_called(each) == "store" for each in ast.walk(self._function)) > 1:
            yield self._change("in-place", "write dropped", node, "None")
        elif (
            re.fullmatch(r"[a-z]\w*[a-z]_", name)
            and self._is_callers(operands[0])
            and isinstance(node.func, ast.Attribute)
        ):
            yield self._change("in-place", "input not updated", operands[0], f"{first}.clone()")

    def _is_callers(self, node: ast.expr) -> bool:
        """An input, or the module's state."""
        text = ast.unparse(node)
        return not self._triton and (text in self._parameters or bool(re.fullmatch(r"self\.\w+", text)))

    def _triton_call(self, node: ast.Call, name: str) -> Changes:
        if name in ("load", "store") and _keyword(node, "mask"):
            bare = copy.copy(node)
            bare.keywords = [each for each in node.keywords if each.arg not in ("mask", "other")]
            yield self._change("bounds", "mask dropped", node, ast.unparse(bare))
        elif name == "debug_barrier":
            yield self._change("barrier", "barrier dropped", node, "None")
        elif name == "atomic_add" and len(node.args) >= 2:
            place, value = map(_text, node.args[:2])
            mask = "".join(
                f", {_text(each)}" for each in filter(None, [*node.args[2:3], _keyword(node, "mask")])
            )
            yield self._change(
                "atomic",
                "update not atomic",
                node,
                f"tl.store({place}, tl.load({place}{mask}) + {value}{mask})",
            )
        elif name == "zeros":
            yield self._change("initial-value", "initial value", node, f"({ast.unparse(node)} + 1)")
        elif name == "program_id":
            yield self._change("index", "neighbour", node, f"({ast.unparse(node)} ^ 1)")

    def _torch_call(self, node: ast.Call, name: str, operands: list[ast.expr]) -> Changes:
        axis = _keyword(node, "dim") or (operands[1] if operands[1:] else None)
        is_axis = axis is not None and re.fullmatch(r"-?\d|(self\.)?dim", ast.unparse(axis))
        if name in ("matmul", "mm", "bmm") and len(operands) == 2:
            yield from self._product(node, *operands)
        elif name in ("zeros", "zeros_like", "new_zeros") and isinstance(node.func, ast.Attribute):
            empty = ast.unparse(node.func).replace("zeros", "empty")
            yield self._change("initial-value", "memory not cleared", node.func, empty)
        elif name == "gelu" and len(operands) == 1 and not node.keywords and operands == node.args:
            yield self._change(
                "precision", "tanh for erf", node, f"{ast.unparse(node)[:-1]}, approximate='tanh')"
            )
        elif axis and is_axis and operands:
            yield from self._along(node, name, operands[0], axis)

    def _along(self, node: ast.Call, name: str, operand: ast.expr, axis: ast.expr) -> Changes:
        values, dim = _text(operand), ast.unparse(axis)
        if name in _REDUCTIONS:
            shorter = f"{values}.narrow({dim}, 0, {values}.size({dim}) - 1)"
            yield self._change("tail", "last element lost", operand, shorter)
        if name in _ALONG_AN_AXIS:
            yield self._change("index", "wrong axis", axis, "-1" if dim == "0" else "0")
        if name == "softmax":
            naive = f"({values}.exp() / {values}.exp().sum({dim}, keepdim=True))"
            yield self._change("max-subtraction", "maximum not subtracted", node, naive)
        if name == "logsumexp":
            keeps = ast.unparse(_keyword(node, "keepdim") or ast.Constant(False))
            naive = f"{values}.exp().sum({dim}, keepdim={keeps}).log()"
            yield self._change("max-subtraction", "maximum not subtracted", node, naive)

    def _product(self, node: ast.expr, first: ast.expr, second: ast.expr) -> Changes:
        left, right = _text(first), _text(second)
        yield self._change("tail", "last term lost", node, f"({left}[..., :-1] @ {right}[..., :-1, :])")
        yield self._change(
            "precision", "factor in half precision", node, f"({left}.half().to({left}.dtype) @ {right})"
        )
        yield self._change("index", "factors swapped", node, f"({right} @ {left})")

    def _without_maximum(self, node: ast.BinOp) -> Changes:
        """Everywhere at once, or the answer would be wrong on any input."""
        alike = [
            each
            for each in ast.walk(self._function)
            if isinstance(each, ast.BinOp)
            and isinstance(each.op, ast.Sub)
            and _text(each.right) == _text(node.right)
        ]
        if alike[0] is node:
            edits = tuple(Edit(*self._spans.of(each), _text(each.left)) for each in alike)
            yield Change("max-subtraction", "maximum not subtracted", edits)

    def _is_maximum(self, node: ast.expr) -> bool:
        assigned = [
            each.value
            for each in ast.walk(self._function)
            if isinstance(each, ast.Assign)
            and ast.unparse(each.targets[0]) == ast.unparse(node).partition("[")[0]
        ]
        return any(
            _called(part) in ("max", "amax", "maximum")
            for each in (node, *assigned)
            for part in ast.walk(each)
        )

    def _is_parameter(self, node: ast.expr) -> bool:
        text = ast.unparse(node)
        return bool(re.fullmatch(r"self\.\w+", text)) or (text in self._parameters[1:] and not self._triton)

    def _other_stride(self, name: str) -> str:
        strides = [each for each in self._parameters if "stride" in each] if self._triton else []
        return strides[strides.index(name) - 1] if name in strides and strides[1:] else ""

    def _shapes(self, node: ast.AST) -> bool:
        """Whether it only takes part in a size, where a change would merely raise."""
        while node := self._parents.get(node):  # type: ignore[assignment]
            if isinstance(node, ast.Subscript) or _STRUCTURAL.fullmatch(_called(node)):
                return True
        return False

    def _change(self, category: Category, what: str, node: ast.expr | ast.stmt, text: str) -> Change:
        return Change(category, what, (Edit(*self._spans.of(node), text),))
