"""What the standard library has only from Python 3.11. `Self` comes from typing_extensions."""

import hashlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

if sys.version_info >= (3, 11):
    from enum import StrEnum

    # On 3.11, typing_extensions has its own of these, which code that inspects a signature does not know.
    from typing import TypedDict, Unpack
else:
    from enum import Enum

    from typing_extensions import TypedDict, Unpack

    class StrEnum(str, Enum):  # the package backports.strenum does not install where mypy runs
        __str__ = str.__str__


__all__ = ["StrEnum", "TypedDict", "Unpack", "ignoring_warnings", "stream_sha256"]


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
