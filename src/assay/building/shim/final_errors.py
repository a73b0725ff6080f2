"""Picks the errors of a build with the shim headers that the real headers could not mend.

An error can cause later ones, so one counts only if all before it do.
"""

import posixpath
import re
from collections.abc import Callable, Mapping

from assay.building.shim.real_names import RealNames
from assay.building.shim.scanning import Code, names_in

NamesFor = Callable[[Code, bool], RealNames | None]
"""Of the real headers that a unit includes, under nvcc or not."""

_ERROR = re.compile(
    r"^(?:(?P<path>[^\s:(][^:(\n]*)(?::(?P<line>\d+):\d+|\((?P<nvcc_line>\d+)\)): )?"
    r"[^\n\"'|]{0,40}?\berror\b[^:\n]{0,12}: (?P<message>.*)",
    re.MULTILINE,
)
_UNQUALIFIED = re.compile(
    r"""identifier "(\w+)" is undefined|'(\w+)' (?:was not declared in this scope|does not name a type)"""
)
_MEMBER = re.compile(r""".* has no member (?:named )?["'](\w+)["']|'(\w+)' is not a member of""")
_UNDEFINED_SYMBOL = re.compile(r"undefined (?:reference to .|symbol: )(.*)")
# A further declaration could mend these, whatever they name.
_LACKS_DECLARATION = re.compile(
    r"undefined|declared|not name|incomplete|a member|template|namespace|storage class|type specifier"
    r"|type name|No such file|qualified"
)
_OF_TORCH = re.compile(r"at|c10|caffe2|torch|thrust|py|pybind11|(AT|C10|TORCH|PYBIND11)_\w+|_?Py[A-Z_]\w*")
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(.*)", re.MULTILINE)
_INSTANTIATED = re.compile(r"during instantiation|In instantiation|required from")
_MOST_ERRORS = 64


def first_error_file(log: str) -> str:
    found = _ERROR.search(log)
    return posixpath.normpath(found["path"]) if found and found["path"] else ""


def final_part(
    log: str, texts: Mapping[str, str], units: Mapping[str, Code], names_for: NamesFor, *, is_complete: bool
) -> str:
    """The log up to its first doubtful error. Empty unless that leaves one.

    `is_complete` says that the shim headers have offered all standard headers that the real ones do.
    """
    errors = list(_ERROR.finditer(log))[:_MOST_ERRORS]
    ends = [*(each.start() for each in errors[1:]), len(log)]
    count = 0
    for error, end in zip(errors, ends, strict=False):
        path = posixpath.normpath(error["path"] or "")
        if path not in units or not (names := names_for(units[path], bool(error["nvcc_line"]))):
            break
        is_plain = is_complete and not _INSTANTIATED.search(log, 0, end)
        line = int(error["line"] or error["nvcc_line"])
        if not _lacks_unknown_name(error["message"], units[path], names) and not (
            is_plain and _is_before_torch(error["message"], texts, path, line)
        ):
            break
        count += 1
    return log[: ends[count - 1]] if count else ""


def undefined_symbols(log: str) -> list[str]:
    return _UNDEFINED_SYMBOL.findall(log)


def is_own_function(symbol: str, names: RealNames) -> bool:
    """With the real headers it is just as undefined, which shows when the extension is imported."""
    found = re.match(r"(?:[\w: *&]+ )?(\w+)(?:<.*>)?\(", symbol)
    return bool(found and found[1] not in names.at_top_level)


def _lacks_unknown_name(message: str, code: Code, names: RealNames) -> bool:
    if not (found := _UNQUALIFIED.match(message) or _MEMBER.match(message)):
        return False
    name = found[1] or found[2]
    if name not in names.anywhere:
        return True
    looks_further = code.find(rf"\bnamespace\b|\b{name} ?[(<]")
    return found.re is _UNQUALIFIED and not looks_further and name not in names.at_top_level


def _is_before_torch(message: str, texts: Mapping[str, str], path: str, line: int) -> bool:
    """Whether nothing up to the end of the faulty statement names any part of torch."""
    lines = texts[path].split("\n")
    rest = re.match(r"[^;]*", "\n".join(lines[line:]))
    code = Code("\n".join([*lines[:line], rest[0] if rest else ""]))
    own_headers = set(map(posixpath.basename, texts)).intersection(map(posixpath.basename, code.includes))
    if own_headers or _LACKS_DECLARATION.search(message):
        return False
    macros = _MACRO.findall(code.text)
    used = set(Code(_MACRO.sub("", code.text)).names)
    for _ in macros[:_MOST_ERRORS]:
        used.update(*(names_in(body) for name, body in macros if name in used))
    return len(macros) <= _MOST_ERRORS and not any(map(_OF_TORCH.fullmatch, used))
