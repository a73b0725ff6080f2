import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audit_files import SOFTMAX_CPP, SOFTMAX_CUDA, SOFTMAX_TRITON, inline
from support.judging import candidate

from assay.mutation.generation.generate import MAX_CHARACTERS, chosen, generate_mutants
from assay.mutation.generation.schemata import blamed_variants, fits_in_schema, mutant_schema
from assay.problem import Source


def planted(text, name="candidate.py"):
    return generate_mutants(
        Source(name=name, text=text, language="python" if name.endswith(".py") else "cuda"), ["ModelNew"]
    )


def results(generated, category):
    return [each.applied_to(generated.source).text for each in generated.mutants if each.category == category]


@pytest.mark.parametrize(
    ("statement", "category", "result"),
    [
        ("if (i < n) y[i] = x[i];", "bounds", "if (1) y[i]"),
        ("if (i >= n) return;", "bounds", "if (0) return"),
        ("if (i < n) y[i] = x[i];", "bounds", "i <= n"),
        ("for (int k = 0; k < n; ++k) y[k] = 1;", "tail", "k < (n) - 1"),
        ("int blocks = (n + 255) / 256;", "tail", "(n) / 256"),
        ("y[i * n + j] = 1;", "index", "y[(j) * n + i]"),
        ("y[i * n + j] = 1;", "index", "y[i * m + j]"),
        ("y[i] = rintf(x[i]);", "rounding", "truncf(x[i])"),
        ("y[i] = x[i] / max(n - m, 1);", "bounds", "x[i] / (n - m)"),
        ("float* z = y + n; y[i] = 1; z[i] = 2;", "in-place", "(void)0; z[i]"),
        ("__syncthreads();", "barrier", "(void)0;"),
        ("atomicAdd(&y[0], x[i]);", "atomic", "(*(&y[0]) += x[i])"),
        ("float top = -INFINITY;", "initial-value", "top = 0.0f"),
        ("float sum = 0.0f;", "initial-value", "sum = 1.0f"),
        (
            "float top = 2; y[0] = expf(x[0] - top) / expf(x[1] - top);",
            "max-subtraction",
            "(x[0]) / expf(x[1])",
        ),
        ("y[i] = rsqrtf(x[i] + 1e-5f);", "epsilon", "rsqrtf(x[i])"),
        ("double sum = x[0];", "precision", "float sum"),
        ("int64_t place = i * n;", "index-type", "int place"),
        ("y[i] = x[i] + x[j];", "operator", "x[i] - x[j]"),
        ("y[i] = x[i] * 0.5f;", "constant", "0.525f"),
        ("y[i] = x[i] * alpha;", "ignored", "y[i] = x[i];"),
    ],
)
def test_the_faults_of_real_kernels_are_planted_in_cuda(statement, category, result):
    head = 'extern "C" __global__ void k(const float* x, float* y, float alpha, int m, int n)'
    generated = planted(f"{head} {{ int i = threadIdx.x, j = blockIdx.x; {statement} }}", "kernel.cu")
    assert any(result in text for text in results(generated, category))


def test_a_tensor_can_be_ignored_behind_a_pointer():
    code = "void f(Tensor x, Tensor w) { float v = 2, *gain = w.data_ptr<float>(); v = v * gain[0]; }"
    assert any("v = v;" in text for text in results(planted(code, "f.cpp"), "ignored"))


@pytest.mark.parametrize(
    ("text", "category", "result"),
    [
        (SOFTMAX_TRITON, "bounds", "offsets <= cols"),
        (SOFTMAX_TRITON, "bounds", "raised / tl.sum(raised, 0))"),
        (SOFTMAX_TRITON, "max-subtraction", "tl.exp(values)"),
        (SOFTMAX_TRITON, "initial-value", "other=0.0"),
        (candidate("x.softmax(1)"), "max-subtraction", "x.exp() /"),
        (candidate("x / (x.sum(1) + 1e-6)"), "epsilon", "(x.sum(1))"),
        (candidate("x @ x"), "tail", "x[..., :-1] @"),
        (candidate("x * self.scale"), "ignored", "return x\n"),
    ],
    ids=lambda value: value[-20:],
)
def test_and_in_triton_and_pytorch(text, category, result):
    assert any(result in each for each in results(planted(text), category))


@pytest.mark.parametrize("text", [inline(SOFTMAX_CPP), inline(SOFTMAX_CUDA), SOFTMAX_TRITON], ids=len)
def test_each_mutant_is_python_that_differs_and_keeps_its_id_when_the_file_grows(text):
    generated = planted(text)
    texts = {each.applied_to(generated.source).text for each in generated.mutants}
    assert len(texts - {text}) == len(generated.mutants) > 8
    assert all(ast.parse(each) for each in texts)
    assert [each.id for each in planted(f"# größer\n\n{text}").mutants] == [
        each.id for each in generated.mutants
    ]
    for mutant in generated.mutants:
        assert f"\n-{text.splitlines()[mutant.line - 1]}\n" in mutant.diff(generated.source)


def test_what_the_parser_does_not_understand_is_noted_and_the_rest_is_mutated():
    generated = planted(inline(SOFTMAX_CPP.replace("  return y;", "  @ odd ] syntax;\n  return y;")))
    assert "does not understand" in generated.notes[0]
    assert results(generated, "max-subtraction")


@pytest.mark.parametrize("name", ["matmul", "relu", "sigmoid"])
def test_a_layer_is_not_taken_for_the_function_of_its_name(name):
    mutants = planted(candidate(f"y = self.{name}(x)\nreturn y")).mutants
    assert [
        each.category for each in mutants if each.category != "address" and "self" in each.description
    ] == ["ignored"]


def test_checks_messages_and_unused_kernels_are_left_alone():
    code = "__global__ void idle(float* y) { y[0] += 2.0f; }\nvoid f(int n) { TORCH_CHECK(n < 4 * 8); }"
    generated = planted(code, "kernel.cu")
    assert (generated.mutants, generated.notes) == ([], ["idle is never called, so it is not mutated."])


def test_a_huge_or_deeply_nested_source_ends_with_a_note_or_mutants():
    assert "too much" in planted("#" * (MAX_CHARACTERS + 1)).notes[0]
    assert planted(f"float f(float x) {{ return {'(' * 3000}x * 2.0f{')' * 3000}; }}", "f.cpp").mutants
    assert planted(candidate("x" + " + x" * 600)).notes


def test_a_limit_keeps_the_rare_categories():
    mutants = planted(inline(SOFTMAX_CUDA)).mutants
    categories = {each.category for each in mutants}
    assert {each.category for each in chosen(mutants, len(categories))} == categories


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from([inline(SOFTMAX_CUDA), SOFTMAX_TRITON]), st.data())
def test_a_damaged_source_is_planted_in_without_an_error(text, data):
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(
        st.sampled_from(["", "é", "\\n", "{", "}", "(", "\t", "/*", "\\\n", '"', "#if 0\n", "\f"])
    )
    generated = planted(text[:start] + junk + text[start + data.draw(st.integers(0, 12)) :])
    assert len({each.id for each in generated.mutants}) == len(generated.mutants)
    assert all(each.applied_to(generated.source) != generated.source for each in generated.mutants)


def test_a_carrier_has_a_copy_of_a_device_function_and_of_its_callers():
    generated = planted(inline(SOFTMAX_CUDA))
    sites = [generated.sites[each.id] for each in generated.mutants if each.category == "barrier"]
    text = mutant_schema(generated.source, sites).text
    assert text.count("block_sum_mutant2(") == text.count("rows_kernel_mutant2") == 2
    assert text.count("__syncthreads") == 4


def test_code_with_state_is_never_carried():
    for top, expected in (("const int calls = 0;", True), ("int calls = 0;", False)):
        generated = planted(inline(top + SOFTMAX_CPP))
        assert {fits_in_schema(site, generated.source) for site in generated.sites.values()} == {expected}


def test_a_kernel_is_carried_unless_other_code_could_launch_it():
    for more, expected in (("rows_kernel = built", True), ('other = "rows_kernel<<<1, 1>>>();"', False)):
        generated = planted(inline(SOFTMAX_CUDA) + more)
        assert all(fits_in_schema(site, generated.source) for site in generated.sites.values()) == expected


def test_both_compilers_errors_name_their_mutant():
    log = "mutant3.src:4:5: error: a\nmutant7.src(2): error\nmutant9.src(2): warning\nmutant0.src:1: error"
    assert blamed_variants(log) == {3, 7}


@pytest.mark.parametrize(
    ("forward", "category", "result"),
    [
        ("y[0] = 1\nreturn x", "in-place", "pass"),
        ("y.add_(x)\nreturn x", "in-place", "y.clone().add_(x)"),
        ("y += x\nreturn x", "in-place", "y = y + x"),
        ("return x.round()", "rounding", "x.trunc()"),
        ("return f(x.contiguous())", "layout", "f(x)"),
        ("return f(x, x.stride(0))", "layout", "f(x, x.size(-1))"),
        ("return x / max(len(y), 1)", "bounds", "x / len(y)"),
        ("return x + y", "address", "setdefault(x.shape, x); return x + y"),
    ],
)
def test_python_gets_faults_of_memory_and_rounding(forward, category, result):
    assert any(result in text for text in results(planted(candidate(forward, arguments="x, y")), category))


def test_a_launcher_gets_faults_of_layout_and_address():
    launcher = "void run(torch::Tensor x) { k<<<1, 1>>>(x.data_ptr<float>(), x.stride(0), x.contiguous()); }"
    generated = planted(launcher, "kernel.cu")
    assert any("static auto kept = x.data_ptr<float>()" in text for text in results(generated, "address"))
    assert [text.count("x.size(-1)") + text.count(", x);") for text in results(generated, "layout")] == [1, 1]
