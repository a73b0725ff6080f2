import codecs
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.aarch64_kernels import AXPY, neon
from support.judging import RELU

import assay
from assay.formats.cfunction.signature import Signature
from assay.judging.job import Job
from assay.judging.options import Options
from assay.problem import Source

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/axpy"


def signature(text):
    return Signature.of(Source(name="problem.c", text=text))


def test_every_problem_of_the_library_reads():
    found = assay.library()
    assert len(found) >= 650
    assert len({name.rsplit("-", 2)[0] for name in found}) >= 24
    assert len(set(found.values())) == len(found)
    assert {signature(text).name for text in found.values()} == {"kernel"}
    described = signature(found["gemm-i8-3x5x7"]).arguments
    assert [(str(each), each.is_output) for each in described] == [
        ("int8[3, 7]", False),
        ("int8[7, 5]", False),
        ("int32[3, 5]", True),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "defines no function"),
        ("void f(float *x) {}", "#pragma assay x[1000]"),
        ("#pragma assay z[4]\nvoid f(float *x) {}", "no argument named z"),
        ("#pragma assay x[N]\nvoid f(float *x) {}", "N is not defined"),
        ("#pragma assay x[1 << 2]\nvoid f(float *x) {}", "only numbers"),
        ("#pragma assay x[9999999]\nvoid f(float *x) {}", "16 MiB"),
        ("#pragma assay x[4] in 0..300\nvoid f(char *x) {}", "fit uint8"),
        ("#pragma assay x[4] string\nvoid f(int *x) {}", "one row of bytes"),
        ("#pragma assay x[4] like y\nvoid f(int *x) {}", "like another array"),
        ("#pragma assay x[4]\nvoid f(const int *x) {}", "returns nothing"),
        ("void f(struct s *x) {}", "`struct s` is not a type"),
        ("void f(float **x) {}", "neither a number nor a pointer"),
        ("int f(" + ", ".join(f"int a{n}" for n in range(9)) + ") {}", "8 pointers and integers"),
    ],
)
def test_a_bad_description_names_its_fault(text, cause):
    with pytest.raises(assay.UsageError) as error:
        signature(text)
    assert cause in str(error.value)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, 300), st.integers(0, 12), st.text("N x[]{}()*/.-=,#\n\"'09in", max_size=8))
def test_a_damaged_problem_reads_or_is_refused(start, length, put):
    text = assay.library("requantise-i8-7")["requantise-i8-7"]
    with suppress(assay.UsageError):
        assert all(
            each.shape
            for each in signature(text[:start] + put + text[start + length :]).arguments
            if each.is_pointer
        )


def test_files_read_alike_however_they_were_saved(tmp_path):
    def job(folder):
        return Job.from_files(folder / "problem.c", folder / "neon.s", Options.of(constants={"N": 5}))

    for name, mark, encoding in (("problem.c", codecs.BOM_UTF8, "utf-8"), ("neon.s", b"", "utf-16")):
        (tmp_path / name).write_bytes(
            mark + (EXAMPLE / name).read_text().replace("\n", "\r\n").encode(encoding)
        )
    assert job(tmp_path).hashes() == job(EXAMPLE).hashes()
    assert Signature.of(job(tmp_path).problem.source).arguments[1].shape == (5,)


@pytest.mark.parametrize(
    ("problem", "options", "cause"),
    [
        ("axpy-f32-1001", {}, "The library has axpy-f32-1000"),
        (AXPY, {"cpu": "m4"}, "cpu must be one of"),
        (AXPY, {"target": "cuda"}, "not on cuda"),
        (AXPY, {"rules": "source"}, "--rules"),
        (AXPY, {"constants": {"M": 2}}, "no `#define M`"),
        (AXPY, {"constants": {"N": "1\n#error"}}, "must be a number"),
        ("relu.py", {"target": "aarch64"}, "takes C functions"),
        ("relu.py", {"cpu": "n1"}, "needs a C problem"),
    ],
)
def test_wrong_usage(problem, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("relu.py").write_text(RELU)
    Path("kernel.s").write_text(neon())
    with pytest.raises(assay.UsageError, match=cause):
        assay.judge(problem, "kernel.s", **options)


def test_other_commands_say_that_they_take_no_c(tmp_path):
    with pytest.raises(assay.UsageError, match="cannot be profiled"):
        assay.profile(AXPY, EXAMPLE / "neon.s")
    with pytest.raises(assay.UsageError, match="cannot be audited"):
        assay.audit(AXPY, out=tmp_path)
