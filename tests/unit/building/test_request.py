import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from assay.building.request import MAX_LOG_BYTES, BuildReport, BuildRequest
from assay.building.shim.scanning import Code, expand


def fields(*paths, **others):
    return {
        "name": "a",
        "files": [{"path": path, "text": ""} for path in paths],
        "units": paths[:1],
        **others,
    }


@pytest.mark.parametrize(
    "bad",
    [
        *(
            fields(path)
            for path in ("/etc/a.cpp", "../a.cpp", "a/../../b.cpp", "-o.cpp", "@a", ".output", "a\n", "$(a)")
        ),
        fields("a.cpp", "a.cpp"),
        fields("a", "a/b"),
        fields("a.cpp", units=["b.cpp"]),
        fields("a.cpp", name="../a"),
        fields("a.cpp", cflags=["-O2"] * 1000),
        fields("a.cpp", cflags=["\0"]),
        fields("a.cpp", readable=["/home"]),
    ],
)
def test_a_request_that_could_escape_or_confuse_is_refused(bad):
    with pytest.raises(ValidationError):
        BuildRequest(**bad)


@given(st.text())
def test_any_source_text_survives_json(text):
    request = BuildRequest(name="a", files=[{"path": "my dir/1.cu", "text": text}], units=["my dir/1.cu"])
    assert BuildRequest.model_validate_json(request.model_dump_json()) == request


def test_a_log_is_bounded_in_bytes():
    assert len(BuildReport(name="a", status="built", log="é" * 100_000).log.encode()) <= MAX_LOG_BYTES


def test_comment_marks_inside_literals_hide_nothing():
    code = Code("""a("/*"); b('"'); c(R"x(")x"); d(1'000); /* e */ f // g""")
    assert code.names == {"a", "b", "c", "d", "f"}


def test_headers_that_include_each_other_are_read_once():
    texts = {"a.cpp": '#include "b.h"\nlast', "b.h": '#include "a.cpp"\n#include "b.h"\nfirst'}
    assert expand("a.cpp", texts, []).bare == "first last"
