import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judging import read_files

from assay import UsageError
from assay.formats import constants
from assay.formats.cpu_port import to_cpu
from assay.formats.reading import ProblemOptions
from assay.formats.sources import MAX_SOURCE_BYTES, decode, read_source, with_native_files
from assay.problem import Source

quick = settings(derandomize=True, deadline=None)


@quick
@given(
    st.lists(st.text("abc =é€", min_size=1), max_size=5),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_encodings_and_line_ends_read_alike(lines, encoding, line_end):
    assert decode(line_end.join(lines).encode(encoding)) == "\n".join(lines)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line", range(4))
@pytest.mark.parametrize(("bad", "read_as"), [(b"\x93", "“"), (b"\x81", "\ufffd"), (b"\xe2", "â")])
def test_a_bad_byte_changes_no_other_character(encoding, line, bad, read_as):
    lines = ["# 计算", "größe = 5", "unit = 'µs'", "# π → ∑"]
    lines[line] += " # @"
    text = "\n".join(lines)
    assert decode(text.encode(encoding).replace(b"@", bad)) == text.replace("@", read_as)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# -*- coding: koi8-r -*-\n# привет", "koi8-r"),
        ("#!/bin/python\n# coding=gbk\n# 计算", "gbk"),
        ("# Position encoding: rotary\n# π", "utf-8"),
        ("# Weights' encoding: base64\n# π", "utf-8"),
        ("// Größe — “5 µs”\nint x;", "cp1252"),
        ("\ufeff# coding: utf-8\n# π", "utf-16-be"),
    ],
)
def test_a_file_is_read_in_the_encoding_that_it_states(text, encoding):
    assert decode(text.encode(encoding) + b"\x1a") == text.removeprefix("\ufeff")


@quick
@given(st.binary() | st.sampled_from([b"# coding: nonsense\n", b"# coding: hex\n", b"\xff\xfe\x00\xd8"]))
def test_any_bytes_become_text_that_json_can_hold(content):
    assert "\r" not in decode(content).encode().decode()


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\x7fELF\0\0", "not a text file"), (bytes(MAX_SOURCE_BYTES + 1), "larger than 4 MiB")],
    ids=["binary", "huge"],
)
def test_what_is_no_source_file_is_refused(tmp_path, content, message):
    (tmp_path / "file.py").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_source(tmp_path / "file.py", "candidate")


def test_a_file_of_no_known_format_is_refused(tmp_path):
    (tmp_path / "notes.py").write_text("print('hello')")
    with pytest.raises(UsageError, match="not a problem in a format"):
        read_files(tmp_path / "notes.py", tmp_path / "notes.py", ProblemOptions())


@pytest.mark.parametrize(
    "assignment",
    [
        "a = 1; b = 2",
        "a, b = 1, 2",
        "b = a = 2",
        "a: int = 1\nb = 2",
        "a = 5\na = 6\nb = 2",
        "(a, b), c = divmod(7, 5), 0",
    ],
)
def test_a_constant_is_replaced_however_it_was_assigned(assignment):
    namespace = {}
    module = constants.replace(ast.parse(f"{assignment}\nshape = (a, b)"), {"a": "99"})
    exec(compile(module, "problem.py", "exec"), namespace)
    assert namespace["shape"] == (99, 2)


def test_a_candidate_gets_only_the_native_sources_that_it_names_in_its_own_folder(tmp_path):
    folder = tmp_path / "candidate"
    folder.mkdir()
    for path in (folder / "named.cu", folder / "unnamed.cu", folder / "notes.txt", tmp_path / "outside.cu"):
        path.write_text("// text")
    (folder / "link.cu").symlink_to(tmp_path / "outside.cu")
    (folder / "disguised.cu").symlink_to(folder / "notes.txt")
    names = [
        "named.cu",
        "notes.txt",
        "../outside.cu",
        str(tmp_path / "outside.cu"),
        "link.cu",
        "disguised.cu",
    ]
    assert list(with_native_files(Source(name="c.py", text=repr(names)), folder).companions) == ["named.cu"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x.cuda(0).to('cuda:1')", "x.cpu().to('cpu')"),
        ("torch.cuda.synchronize()", "torch.cpu.synchronize()"),
        ("assert x.is_cuda and x.device.type == 'cuda'", "assert x.is_cpu and x.device.type == 'cpu'"),
        ("fast if x.is_cuda or x.device.type == 'cuda' or torch.cuda.is_available() else 'cuda code'", None),
    ],
)
def test_the_port_to_the_cpu_leaves_fallbacks_alone(before, after):
    assert ast.unparse(to_cpu(ast.parse(before))) == (after or before)
