"""CSV that a spreadsheet reads as text and numbers, never as formulas."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from assay.text import one_line, printable

Rows = Iterable[Iterable[object]]

# Where the list separator is a semicolon, a new cell starts after each one, and after each line break.
_BEFORE_FORMULA = re.compile(r'(?m)(?:^|(?<=;))(?=[ \t"]*[=+\-@])')


class Verbatim(str):
    """One of Assay's own words, which scripts must find as it is. Never a user's text."""


def table(columns: Sequence[str], rows: Rows) -> bytes:
    """Each text on one line."""
    return b"".join(table_in_pieces(columns, [rows], one_line))


def table_in_pieces(
    columns: Sequence[str], pages: Iterable[Rows], clean: Callable[[str], str] = printable
) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + _lines([columns], clean)  # without it, Excel guesses another encoding
    yield from (_lines(page, clean) for page in pages)


def _lines(rows: Rows, clean: Callable[[str], str]) -> bytes:
    def escaped(cell: object) -> object:
        is_free_text = isinstance(cell, str) and not isinstance(cell, Verbatim)
        return _BEFORE_FORMULA.sub("'", clean(str(cell))) if is_free_text else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(escaped, row) for row in rows)
    return text.getvalue().encode()
