"""What differs between Python 3.10 and later ones. `make test-oldest` runs these too."""

import pytest

import assay
from assay.backports import ast_parse
from assay.building.shim.scanning import Code
from assay.formats.sources import MAX_SOURCE_BYTES


@pytest.mark.parametrize("link", ["+1", ".a", "()"])
@pytest.mark.parametrize("before", ["", "from __future__ import annotations\nx: "])
def test_an_endless_chain_is_an_error_and_no_crash(before, link):
    with pytest.raises(RecursionError):
        ast_parse(f"{before}a{link * 200_000}")


def test_a_long_file_parses_and_a_null_byte_is_a_syntax_error():
    assert len(ast_parse("x = 1\n" * 5000).body) == 5000
    with pytest.raises(SyntaxError, match="null bytes"):
        ast_parse("x = 1\0")


def test_the_longest_string_literal_is_scanned():
    assert Code(f'first "{"a" * MAX_SOURCE_BYTES}" last').names == {"first", "last"}


def test_a_status_is_written_as_its_value():
    status = assay.Status.ACCEPTED
    assert (str(status), f"{status:>9}") == ("accepted", " accepted")
