"""The errors here have the forms that the real compilers give them."""

import ast
import linecache

import pytest

from assay.building.jit.errors import as_compile_error

CANDIDATE = """
def double(x):
    return x * oops

SOURCE = f'''
y[at] = x[at] * {'oops'} + offset;
'''
def launch(error):
    raise error
"""
CompilationError = type("CompilationError", (Exception,), {"__module__": "triton.compiler.errors"})


@pytest.fixture
def refuse(tmp_path, monkeypatch):
    path, names = str(tmp_path / "candidate.py"), {}
    monkeypatch.setitem(linecache.cache, path, (0, None, CANDIDATE.splitlines(keepends=True), path))
    exec(compile(CANDIDATE, path, "exec"), names)

    def described(error):
        with pytest.raises(type(error)):
            names["launch"](error)
        found = as_compile_error(error, tmp_path)
        return found and (int(found.place.removeprefix(f"{path}:")), found.message, found.is_in_source)

    return described


def test_triton_counts_lines_from_the_start_of_the_innermost_function(refuse):
    inner, outer = CompilationError(), CompilationError()
    source = "def double(x):\n    return x * oops\n"
    vars(inner).update(
        src=source, node=ast.parse(source).body[0].body[0], error_message="oops is not defined"
    )
    vars(outer).update(src="def launch(error):\n", node=ast.parse("x").body[0], error_message=None)
    outer.__cause__ = inner
    assert refuse(outer) == (3, "oops is not defined", True)


def test_a_line_that_nvrtc_quotes_is_found_in_a_string(refuse):
    log = 'failed:\na.cu(2): error: identifier "oops" is undefined\n    y[at] = x[at] * oops + offset;\n    ^'
    assert refuse(CompilationError(log)) == (6, 'error: identifier "oops" is undefined', True)


@pytest.mark.parametrize(
    "place", ['File "{}", line 3, in double', "\x1b[94m-->\x1b[0m {}:3", 'loc("{}":3:4)']
)
def test_a_place_in_the_message_goes_before_the_traceback(refuse, tmp_path, place):
    error = CompilationError(
        "\n\x1b[1moops is not defined\x1b[0m\n" + place.format(tmp_path / "candidate.py")
    )
    assert refuse(error) == (3, "CompilationError: oops is not defined", False)


def test_without_a_place_the_candidates_deepest_frame_is_named(refuse):
    assert refuse(CompilationError("ptxas failed")) == (9, "CompilationError: ptxas failed", False)


def test_a_message_alone_makes_no_compile_error(refuse):
    assert refuse(RuntimeError('a.cu(2): error: identifier "oops" is undefined\n y')) is None
