"""What a C problem's function takes and returns, from its definition and its `#pragma assay` lines."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from assay.errors import UsageError
from assay.formats.flashinfer_trace.expressions import evaluate
from assay.problem import Source
from assay.text import one_line, shortened

MOST_BYTES = 16 << 20
MOST_OF_A_KIND = 8
"""Arguments in integer registers, and those in floating-point ones."""
PRAGMA = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+assay\b(.*)", re.MULTILINE)

_COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])'""")
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(.+)", re.MULTILINE)
_TYPEDEF = re.compile(r"\btypedef ([\w ]{1,60}) (\w+) ?;")
_HEADING = re.compile(r"([\w *]+?) ?\b(\w+) ?\(([^()]*)\) ?")
_ATTRIBUTE = re.compile(r"__attribute__ ?\(\((?:[^()]|\([^()]*\))*\)\)")
_DESCRIPTION = re.compile(r"(\w+) ?((?:\[[^][]+\] ?)*)(?:= ?(.+)|in (.+?) ?\.\. ?(.+)|(string)|like (\w+))?")
_QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "__restrict__", "extern", "register"}
_LONGEST_HEADING = 2000
_TYPES = {
    **{"float": "float32", "double": "float64", "_Float16": "float16", "__fp16": "float16"},
    **{f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{"char": "uint8", "signed char": "int8", "unsigned char": "uint8"},
    **{"short": "int16", "int": "int32", "long": "int64", "long long": "int64", "ptrdiff_t": "int64"},
    **{"unsigned short": "uint16", "unsigned": "uint32", "unsigned int": "uint32", "size_t": "uint64"},
    **{"unsigned long": "uint64", "unsigned long long": "uint64"},
}


@dataclass(frozen=True)
class Argument:
    name: str
    element: str
    """As NumPy names it."""
    shape: tuple[int, ...] = ()
    is_pointer: bool = False
    is_output: bool = False
    bounds: tuple[float, float] | None = None
    is_string: bool = False
    like: str | None = None

    @property
    def is_float(self) -> bool:
        return self.element.startswith("float")

    @property
    def bits(self) -> int:
        return int(self.element.lstrip("floatuin"))

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.bits // 8

    @property
    def integer_range(self) -> tuple[int, int]:
        if self.bounds:
            return int(self.bounds[0]), int(self.bounds[1])
        least = 0 if self.element[0] == "u" else -(1 << self.bits - 1)
        return least, least + (1 << self.bits) - 1

    def __str__(self) -> str:
        return f"{self.element}{list(self.shape) if self.shape else ''}"


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: tuple[Argument, ...]
    returns: str | None

    @classmethod
    def of(cls, source: Source) -> "Signature":
        """Raises UsageError."""
        try:
            return _read(without_comments(source.text))
        except ValueError as error:
            raise UsageError(f"{source.name}: {shortened(one_line(str(error)), 400)}") from None


def without_comments(text: str) -> str:
    """Literals go too, since they may hold braces."""
    return _COMMENT_OR_LITERAL.sub(" ", text.replace("\\\n", ""))


def _read(text: str) -> Signature:
    defines = {name: value.strip() for name, value in _DEFINE.findall(text)}
    code = " ".join(_DIRECTIVE.sub("", text).split())
    aliases = defines | {name: meaning for meaning, name in _TYPEDEF.findall(code)}
    if not (headings := list(_external_functions(code))):
        raise ValueError("It defines no function that is not static and has plain numbers and pointers.")
    result, name, parameters = headings[-1].groups()
    declared = [
        _parameter(each, aliases) for each in parameters.split(",") if each.strip() not in ("", "void")
    ]
    arguments = {argument.name: argument for argument in declared}
    sizes: dict[str, int] = {}
    for constant, value in defines.items():
        with suppress(ValueError):
            sizes[constant] = _whole(value, sizes)
    for line in PRAGMA.findall(text):
        try:
            described = _described(" ".join(line.split()), arguments, sizes)
        except ValueError as error:
            raise ValueError(f"In `#pragma assay {line.strip()}`, {error}.") from None
        arguments[described.name] = described
    returns = None if "void" in result.split() else _element(result, aliases)
    signature = Signature(name, tuple(arguments.values()), returns)
    _check(signature)
    return signature


def _external_functions(code: str) -> Iterator[re.Match[str]]:
    depth = start = 0
    for mark in re.finditer("[{};]", code):
        if mark[0] == "{" and depth == 0 and mark.start() - start <= _LONGEST_HEADING:
            heading = _HEADING.fullmatch(" ".join(_ATTRIBUTE.sub("", code[start : mark.start()]).split()))
            if heading and "static" not in heading[1].split():
                yield heading
        depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        start = mark.end()


def _parameter(text: str, aliases: Mapping[str, str]) -> Argument:
    before, bracket, _ = text.partition("[")
    found = re.fullmatch(r"(.*[ *])(\w+)", before.strip())
    if found is None or found[1].count("*") + bool(bracket) > 1:
        raise ValueError(f"The argument `{text.strip()}` is neither a number nor a pointer to numbers.")
    pointed_to = found[1].partition("*")[0]
    is_pointer = "*" in found[1] or bool(bracket)
    is_output = is_pointer and "const" not in pointed_to.split()
    return Argument(found[2], _element(pointed_to, aliases), is_pointer=is_pointer, is_output=is_output)


def _element(text: str, aliases: Mapping[str, str]) -> str:
    name = " ".join(word for word in text.split() if word not in _QUALIFIERS)
    if element := _TYPES.get(aliases.get(name, name)):
        return element
    raise ValueError(f"`{name}` is not a type that Assay can pass. It knows C's integers and floats.")


def _whole(text: str, sizes: Mapping[str, int]) -> int:
    for name in re.findall(r"\b[A-Za-z_]\w*", text):
        if name not in sizes:
            raise ValueError(f"{name} is not defined as a whole number")
    return evaluate(re.sub(r"\b(\d+)[uUlL]+\b", r"\1", text).replace("/", "//"), sizes)


def _number(text: str, argument: Argument, sizes: Mapping[str, int]) -> float:
    with suppress(ValueError):
        if abs(value := float(text) if argument.is_float else int(text, 0)) < 2.0**65:
            return value
    return -_whole(text[1:], sizes) if text.startswith("-") else _whole(text, sizes)


def _described(line: str, arguments: Mapping[str, Argument], sizes: Mapping[str, int]) -> Argument:
    if len(line) > _LONGEST_HEADING or not (found := _DESCRIPTION.fullmatch(line)):
        raise ValueError("NAME[SIZE] may be followed by `in LOW..HIGH`, `= VALUE`, `string` or `like NAME`")
    name, axes, value, low, high, string, like = found.groups()
    if (argument := arguments.get(name)) is None:
        raise ValueError(f"the function has no argument named {name}")
    shape = tuple(_whole(axis, sizes) for axis in re.findall(r"\[(.+?)\]", axes))
    if bool(shape) != argument.is_pointer or 0 in shape or len(shape) > MOST_OF_A_KIND:
        raise ValueError("a pointer needs up to 8 sizes from 1 up, and a number has none")
    if value or low:
        least, most = (_number(each, argument, sizes) for each in (value or low, value or high))
        widest = (-math.inf, math.inf) if argument.is_float else replace(argument, bounds=None).integer_range
        if not widest[0] <= least <= most <= widest[1]:
            raise ValueError(f"the values must rise, and fit {argument.element}")
        argument = replace(argument, bounds=(least, most))
    return replace(argument, shape=shape, is_string=bool(string), like=like)


def _check(signature: Signature) -> None:
    arguments = {argument.name: argument for argument in signature.arguments}
    for name, each in arguments.items():
        if each.is_pointer and not each.shape:
            raise ValueError(
                f"The size of {name} is not known. Add a line like `#pragma assay {name}[1000]`."
            )
        if each.is_string and (each.bits, len(each.shape)) != (8, 1):
            raise ValueError(f"As a string, {name} must be one row of bytes.")
        other = arguments.get(each.like or name)
        if each.like and (
            not other or other.like or each.is_float or not each.shape or str(other) != str(each)
        ):
            raise ValueError(f"{name} can only be like another array of the same integers and sizes.")
    floats = sum(each.is_float and not each.is_pointer for each in arguments.values())
    if max(floats, len(arguments) - floats) > MOST_OF_A_KIND:
        raise ValueError(f"It may take {MOST_OF_A_KIND} floats, and {MOST_OF_A_KIND} pointers and integers.")
    if sum(each.size_bytes for each in arguments.values()) > MOST_BYTES:
        raise ValueError(f"Its arguments take more than {MOST_BYTES >> 20} MiB.")
    if not (signature.returns or any(each.is_output for each in arguments.values())):
        raise ValueError(f"{signature.name} returns nothing, and all of its pointers are const.")
