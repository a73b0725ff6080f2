import pytest

from assay.building.intercept import BuildFailed
from assay.building.literals import Literals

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


def failure_of(make_bench, path, candidate):
    path.write_bytes(b"\xef\xbb\xbf" + candidate.replace("\n", "\r\n").encode())
    with pytest.raises(BuildFailed) as failure:
        make_bench("light", path).load_inline("broken", source_of(candidate), functions="f")
    return failure.value


def test_a_moved_source_is_served_from_the_cache_with_its_new_lines(make_bench, tmp_path):
    for name, candidate in (("a.py", CANDIDATES["escapes"]), ("1 b.py", "\n\n" + CANDIDATES["escapes"])):
        failure = failure_of(make_bench, tmp_path / name, candidate)
        line, column = place_of(candidate, "oops")
        assert str(failure).splitlines()[1].startswith(f"{name}:{line}:{column}: error:")
    assert failure.report.cached


def test_errors_come_before_warnings_and_are_cut_short(make_bench, tmp_path):
    body = "\n".join(f"int x{number} = missing{number};" for number in range(30))
    message = str(failure_of(make_bench, tmp_path / "a.py", f'source = """\nint f() {{}}\n{body}"""'))
    assert message.index("missing0") < message.index("22 more errors") < message.index("warning")


def test_an_error_in_a_loaded_file_names_that_file(light, tmp_path):
    (tmp_path / "kernel.cpp").write_text("\nint f() { return oops; }")
    with pytest.raises(BuildFailed, match=r"\nkernel\.cpp:2:18: error"):
        light.load("broken", [tmp_path / "kernel.cpp"])
