"""CSV that a spreadsheet reads as text and numbers, never as formulas."""

import csv
import io
from collections.abc import Iterable, Sequence

from assay.text import one_line

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def table(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without a BOM, Excel guesses another encoding


def _escape_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon, a new cell starts after each one.
    parts = one_line(cell).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_STARTS_A_FORMULA) else part for part in parts)
