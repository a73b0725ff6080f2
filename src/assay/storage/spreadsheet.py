"""CSV that a spreadsheet reads as text and numbers, never as formulas."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from assay.text import one_line

Rows = Iterable[Iterable[object]]

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def table(columns: Sequence[str], rows: Rows) -> bytes:
    return b"".join(table_in_pieces(columns, [rows]))


def table_in_pieces(columns: Sequence[str], batches: Iterable[Rows]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + _lines([columns])  # without a BOM, Excel guesses another encoding
    yield from map(_lines, batches)


def _lines(rows: Rows) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue().encode()


def _escape_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon, a new cell starts after each one.
    parts = one_line(cell).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_STARTS_A_FORMULA) else part for part in parts)
