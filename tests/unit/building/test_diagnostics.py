import pytest

from assay.building import diagnostics
from assay.building.literals import Literals
from assay.building.request import BuildRequest
from assay.building.sources import CollectedSources

CANDIDATES = {
    "triple quotes": 'source = """\nint f() {\n    return oops;\n}\n"""',
    "escapes": r"""source = 'int f() {\n\tputs("\\n");\n\treturn oops;\n}'""",
    "raw": 'source = r"""\nint f() {\n  puts("\\n"); return oops;\n}"""',
    "f-string": 'size = 12345\nsource = f"""\nint f() {{\n  return {size} + oops;\n}}"""',
    "adjacent": 'source = (\n  "int f() {"  # it\'s split\n  " return "\n  "oops; }"\n)',
    "added": 'body = "return oops;"\nsource = "int f() { " + body + " }"',
    "format": 'source = """\nint f() {{\n  return {size} + oops;\n}}""".format(size=1)',
    "dedent": 'import textwrap\nsource = textwrap.dedent("""\n    int f() {\n      return oops;\n    }""")',
    "non-ascii": 'é = "é"; source = "int f() { return oops; }"',
    "continued": 'source = """\\\nint f() { \\\n  return oops; }"""',
}


def place_of(text, word):
    before = text[: text.rindex(word)].split("\n")
    return len(before), len(before[-1]) + 1


def source_of(candidate):
    namespace = {}
    exec(candidate, namespace)
    return namespace["source"]


@pytest.mark.parametrize("candidate", CANDIDATES.values(), ids=CANDIDATES)
def test_text_is_traced_to_where_it_is_written(candidate):
    unit = "#include <torch/extension.h>\n" + source_of(candidate)
    assert Literals(candidate).locate(unit, *place_of(unit, "oops")) == place_of(candidate, "oops")


def test_a_line_written_twice_is_told_apart_by_its_neighbours():
    candidate = 'other = """\nint g() {\n  return oops;\n}"""\nsource = """\nint f() {\n  return oops;\n}"""'
    unit = source_of(candidate)
    assert Literals(candidate).locate(unit, *place_of(unit, "oops")) == place_of(candidate, "oops")


def test_text_from_elsewhere_is_not_pinned_on_the_file():
    assert Literals('name = "f"').locate("int f() { return oops; }", 1, 18) is None


def test_a_log_with_no_error_in_it_is_cut_in_length_and_width(tmp_path):
    request = BuildRequest(name="a", files=[{"path": "a.cpp", "text": ""}], units=["a.cpp"])
    shown = diagnostics.explain(
        f"warning {'x' * 999}\n" * 999, CollectedSources(request, {}), tmp_path / "a.py"
    )
    assert [len(line) for line in shown.splitlines()] == [243] * 64
