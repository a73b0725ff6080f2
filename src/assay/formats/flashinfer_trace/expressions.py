"""Arithmetic over axes. It is parsed and worked out here, and never run as Python."""

import ast
import itertools
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

MAX_LENGTH = 300
_LARGEST = 1 << 128

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_COMPARISONS: dict[type[ast.AST], Callable[..., bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def evaluate(text: str, axes: Mapping[str, int]) -> int:
    """Raises ValueError, with the cause."""
    value = _value(_parse(text), axes)
    if value.denominator != 1 or value < 0:
        raise ValueError(f"it gives {float(value):g}, which is no size")
    return int(value)


def holds(text: str, axes: Mapping[str, int]) -> bool:
    """False too for a constraint that needs more than the axes, such as a tensor's values."""
    try:
        node = _parse(text)
        if not isinstance(node, ast.Compare) or not all(type(each) in _COMPARISONS for each in node.ops):
            return False
        pairs = itertools.pairwise(_value(side, axes) for side in (node.left, *node.comparators))
        return all(_COMPARISONS[type(each)](*pair) for each, pair in zip(node.ops, pairs, strict=True))
    except ValueError:
        return False


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    try:
        return ast.parse(text.strip(), mode="eval").body  # noqa: TID251 - it is short
    except (SyntaxError, MemoryError, RecursionError):
        raise ValueError("it is not an expression") from None


def _value(node: ast.expr, axes: Mapping[str, int]) -> Fraction:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return _bounded(Fraction(str(number)))
        case ast.Name(id=name):
            if name not in axes:
                raise ValueError(f"{name} is not an axis with a value at that point")
            return _bounded(Fraction(axes[name]))
        case ast.UnaryOp(op=sign) if type(sign) in _OPERATORS:
            return Fraction(_OPERATORS[type(sign)](_value(node.operand, axes)))
        case ast.BinOp(op=sign) if type(sign) in _OPERATORS:
            left, right = _value(node.left, axes), _value(node.right, axes)
            if isinstance(sign, ast.Pow) and abs(right) > _LARGEST.bit_length():
                raise ValueError("an exponent is too large")
            try:
                return _bounded(Fraction(_OPERATORS[type(sign)](left, right)))
            except (ArithmeticError, TypeError):
                raise ValueError("it divides by zero, or has no real value") from None
    raise ValueError("only numbers, axes, parentheses and + - * / // % ** are allowed")


def _bounded(value: Fraction) -> Fraction:
    if max(abs(value.numerator), value.denominator) > _LARGEST:
        raise ValueError("a number is too large")
    return value
