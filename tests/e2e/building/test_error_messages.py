import pytest

from assay.building.intercept import ExtensionBuildError


def failure_of(make_extensions, path, before, source, **options):
    candidate = f'{before}source = """{source}"""'
    path.write_bytes(b"\xef\xbb\xbf" + candidate.replace("\n", "\r\n").encode())
    with pytest.raises(ExtensionBuildError) as failure:
        make_extensions("light", path).load_inline("broken", source.replace("\\t", "\t"), **options)
    return failure.value


def test_a_moved_source_is_served_from_the_cache_with_its_new_lines(make_extensions, tmp_path):
    for name, before, line in (("a.py", "", 2), ("1 b.py", "\n\n", 4)):
        failure = failure_of(make_extensions, tmp_path / name, before, "int f() {\n\\treturn oops;\n}")
        assert str(failure).splitlines()[1].startswith(f"{name}:{line}:10: error:")
    assert failure.report.cached


def test_errors_come_before_warnings_and_are_cut_short(make_extensions, tmp_path):
    source = "int f() {}\n" + "\n".join(f"int x{number} = missing{number};" for number in range(30))
    message = str(failure_of(make_extensions, tmp_path / "a.py", "", source, no_implicit_headers=True))
    assert message.index("missing0") < message.index("22 more errors") < message.index("warning")


def test_an_error_in_a_loaded_file_names_that_file(shim, tmp_path):
    (tmp_path / "kernel.cpp").write_text("\nint f() { return oops; }")
    with pytest.raises(ExtensionBuildError, match=r"\nkernel\.cpp:2:18: error"):
        shim.load("broken", [tmp_path / "kernel.cpp"])
