"""What the standard library has only from Python 3.11. `Self` comes from typing_extensions."""

import ast
import hashlib
import symtable
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

if sys.version_info >= (3, 11):
    import re as possessive_re
    from enum import StrEnum

    # On 3.11, typing_extensions has its own of these, which code that inspects a signature does not know.
    from typing import TypedDict, Unpack

    import tomllib
else:
    from enum import Enum

    import regex as possessive_re
    import tomli as tomllib
    from typing_extensions import TypedDict, Unpack

    class StrEnum(str, Enum):  # the package backports.strenum does not install where mypy runs
        __str__ = str.__str__


__all__ = [
    "StrEnum",
    "TypedDict",
    "Unpack",
    "ast_parse",
    "ignoring_warnings",
    "possessive_re",
    "stream_sha256",
    "tomllib",
]

_TOO_SHORT_TO_OVERFLOW = 10_000


def ast_parse(text: str, name: str = "<unknown>") -> ast.Module:
    """`ast.parse` with the errors of Python 3.11. In 3.10, a long chain such as 1+1+... ends the process."""
    if sys.version_info < (3, 11):
        if "\0" in text:
            raise SyntaxError("source code string cannot contain null bytes")
        if len(text) > _TOO_SHORT_TO_OVERFLOW:
            symtable.symtable(text, name, "exec")  # walks the same tree, but raises RecursionError
    return ast.parse(text, name)  # noqa: TID251


def stream_sha256(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(2**18):
        digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
