"""Reads the rows of a JSON Lines or Parquet file as JSON text, and keeps them out of memory."""

import codecs
import io
import json
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from assay.errors import UsageError
from assay.storage.files import writing

MAX_FILE_BYTES = 4 << 30
MAX_ROWS = 5_000_000
MAX_ROW_CHARACTERS = 32 << 20
_PARQUET_MARK = b"PAR1"
_ROWS_AT_ONCE = 256
_MOST_BYTES_IN_MEMORY = 32 << 20

Fields = dict[str, Any]


def read_rows(path: Path) -> Iterator[tuple[int, str]]:
    """Each row that is not blank, with its number. One that is too long is cut, and is still too long."""
    size = 0
    try:
        with path.open("rb") as file:
            is_parquet = file.peek(len(_PARQUET_MARK)).startswith(_PARQUET_MARK)
            rows = _parquet_rows(file, path) if is_parquet else _lines(file)
            number, is_continued = 0, False
            for row in rows:
                size, number = size + len(row), number + (not is_continued)
                if size > MAX_FILE_BYTES or number > MAX_ROWS:
                    limit = f"{MAX_FILE_BYTES >> 30} GiB of text or {MAX_ROWS:,} rows"
                    raise UsageError(f"The jobs file {path} has more than {limit}. Split it.")
                if not is_continued and (text := row if len(row) > MAX_ROW_CHARACTERS else _bare(row)):
                    yield number, text
                is_continued = not row.endswith("\n")
    except OSError as error:
        raise UsageError(f"Cannot read the jobs file {path}: {error.strerror}.") from None


def _bare(line: str) -> str:
    """Files that were joined have a byte order mark each, and old Windows tools end a file with Ctrl-Z."""
    return line.lstrip("\ufeff").removesuffix("\x1a").strip()


def _lines(file: io.BufferedReader) -> Iterator[str]:
    is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
    encoding, errors = ("utf-16", "replace") if is_utf16 else ("utf-8", "surrogateescape")
    with io.TextIOWrapper(file, encoding, errors) as text:
        while line := text.readline(MAX_ROW_CHARACTERS + 1):
            yield line


def _parquet_rows(file: io.BufferedReader, path: Path) -> Iterator[str]:
    try:
        import pyarrow.parquet  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        raise UsageError(
            f"{path} is a Parquet file, which needs pyarrow. Install it with "
            "`pip install 'kernel-assay[parquet]'`."
        ) from None
    try:
        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE, use_threads=False):
            for row in batch.to_pylist(maps_as_pydicts="lossy"):
                yield json.dumps(row, default=_as_text, skipkeys=True) + "\n"
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UsageError(f"Cannot read the Parquet file {path}: {str(error).strip().rstrip('.')}.") from None


def _as_text(value: object) -> str:
    """For Parquet's types that JSON lacks, such as bytes, dates and decimals."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class RowStore:
    """A temporary copy, since a file may be a pipe, or may change during the run."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._folder = Path(tempfile.gettempdir())
        self._size = 0
        weakref.finalize(self, self._file.close)

    def add(self, text: str) -> "StoredRow":
        """All rows are added before any is read."""
        with writing(self._folder):
            length = self._file.write(text.encode(errors="surrogatepass"))
        self._size += length
        return StoredRow(self, self._size - length, length)

    def read(self, start: int, length: int) -> Fields:
        with writing(self._folder):  # the last rows may still be in a buffer
            self._file.seek(start)
        fields: Fields = json.loads(self._file.read(length).decode(errors="surrogatepass"))
        return fields


class StoredRow(NamedTuple):
    store: RowStore
    start: int
    length: int

    def fields(self) -> Fields:
        return self.store.read(self.start, self.length)
