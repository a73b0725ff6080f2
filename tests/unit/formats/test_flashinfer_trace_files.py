import json
from fractions import Fraction

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judging import read_files
from support.trace_files import CUDA, definition, python, solution, tensor, workload, write, write_problem

from assay.errors import UsageError
from assay.formats.flashinfer_trace import expressions, random_inputs
from assay.formats.flashinfer_trace.build_rules import build_request
from assay.formats.flashinfer_trace.definition import TensorSpec
from assay.formats.reading import ProblemOptions

RIGHT = solution(python("return x"))
QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def read(folder, stated=None, workloads=None, written=RIGHT, **wishes):
    problem = write_problem(folder / "problem", stated, workloads)
    return read_files(problem, write(folder / "mine/solution.json", written), ProblemOptions(**wishes))


def with_axis(expression):
    return definition(axes={"rows": {"type": "var"}, "columns": {"type": "expr", "expression": expression}})


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        (definition(inputs={"x": tensor("rows", dtype="uint7")}), "inputs.x.dtype: 'uint7' is none of"),
        (definition(inputs={"x": tensor("depth")}), "inputs.x.shape: 'depth' is neither"),
        (definition(inputs={"y": tensor("rows")}), "outputs.y: it is an input too"),
        (
            definition(axes={"rows": {"type": "const"}}),
            "axes.rows: an axis of type const needs the field value",
        ),
        (definition(reference="def run(:"), "reference: it is not Python"),
        (definition(reference="def main(): pass"), "reference: .* no top-level function named run"),
        (definition(outputs=None), "outputs: "),
        (with_axis("__import__('os').getpid()"), "axes.columns.expression: only numbers"),
        (with_axis("9 ** 9 ** 9"), "axes.columns.expression: an exponent is too large"),
        (with_axis("rows / 5"), "axes.columns.expression: it gives 6.4"),
    ],
)
def test_an_invalid_definition_names_the_file_and_the_field(tmp_path, stated, message):
    with pytest.raises(UsageError, match=f"definition.json: {message}"):
        read(tmp_path, stated)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (workload(-1), "axes.rows: "),
        (workload(1, axes={}), "axes.rows: .* no value"),
        (workload(1, inputs={"scale": {"type": "scalar"}}), "inputs.scale: .* needs the field value"),
        (
            workload(1, inputs={"x": {"type": "safetensors", "path": "gone", "tensor_key": "x"}}),
            "inputs.x.path: gone",
        ),
    ],
)
def test_an_invalid_workload_names_its_line(tmp_path, line, message):
    with pytest.raises(UsageError, match=f"workload.jsonl:2: {message}"):
        read(tmp_path, None, [workload(8), line])


@pytest.mark.parametrize(
    "path", ["../out.py", "/tmp/out.py", "a/../../out.py", "a\\out.py", "kernel.py", "kernel.py/a"]
)
def test_a_solutions_paths_stay_in_its_folder_and_apart(tmp_path, path):
    with pytest.raises(UsageError, match=r"solution.json: sources.1.path"):
        read(tmp_path, written=RIGHT | {"sources": [*RIGHT["sources"], {"path": path, "content": "x"}]})


def test_missing_content_comes_from_beside_the_solution_but_not_through_a_link(tmp_path):
    written = RIGHT | {"sources": [{"path": "kernel.py"}]}
    beside = write(tmp_path / "mine/kernel.py", 1)
    assert read(tmp_path, written=written)[1].companions == {"kernel.py": "1\n"}
    beside.rename(tmp_path / "secret")
    beside.symlink_to(tmp_path / "secret")
    with pytest.raises(UsageError, match="leaves the solution's folder"):
        read(tmp_path, written=written)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_reads_the_same_however_it_was_saved(tmp_path, encoding):
    problem, candidate = read(tmp_path)
    for path in tmp_path.rglob("*.json*"):
        path.write_bytes(("\r\n" + path.read_text().replace("\n", "\r\n\r\n")).encode(encoding))
    again = read_files(tmp_path / "problem", tmp_path / "mine", ProblemOptions())
    assert (again[0].workloads, again[0].details, again[1]) == (problem.workloads, problem.details, candidate)


@pytest.mark.parametrize(
    ("text", "message"), [("[" * 10**5, "nested"), ('{"name": ', "not JSON"), ("[]", "an object")]
)
def test_what_is_no_definition_is_refused(tmp_path, text, message):
    (tmp_path / "definition.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_files(tmp_path, tmp_path / "definition.json", ProblemOptions())


def test_swapped_files_and_lfs_pointers_are_named(tmp_path):
    read(tmp_path)
    with pytest.raises(UsageError, match="Give the problem first"):
        read_files(tmp_path / "mine/solution.json", tmp_path / "problem/definition.json", ProblemOptions())
    (tmp_path / "problem/x").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UsageError, match="git lfs pull"):
        read(
            tmp_path,
            None,
            [workload(1, inputs={"x": {"type": "safetensors", "path": "x", "tensor_key": "x"}})],
        )


@pytest.mark.parametrize(
    ("options", "cuda_cflags", "ldflags"),
    [
        (None, (), ("-lcuda",)),
        ({}, ("-O3", "--use_fast_math"), ("-lcuda",)),
        ({"cuda_cflags": ["-O1 -DX"], "ld_flags": []}, ("-O1", "-DX"), ()),
    ],
)
def test_a_given_list_of_flags_replaces_its_default(tmp_path, options, cuda_cflags, ldflags):
    request = build_request(read(tmp_path, written=solution({"a.cu": CUDA}, compile_options=options))[1])
    assert (request.cuda_cflags, request.ldflags, request.cflags) == (cuda_cflags, ldflags, ())


@pytest.mark.parametrize(
    ("name", "about", "holds"),
    [
        ("post_norm2_bias", "", lambda x: not x.any()),
        ("mask", "A causal attention mask", lambda x: not x.tril().any() and x[0, 1] < -1e38),
        ("pad_mask", "0 or 1", lambda x: set(x.unique().tolist()) == {0, 1}),
        ("rope_cos", "", lambda x: x.abs().max() <= 1 and x.mean() > 0.5),
        ("ln_rstd2", "", lambda x: x.min() >= 0.1),
        ("A", "", lambda x: x.min() >= -1 and x.max() < 0),
        ("routing_weights", "", lambda x: torch.allclose(x.sum(-1), torch.ones(64))),
        ("q_proj", "", lambda x: 0.11 < x.std() < 0.14),
        ("hidden", "", lambda x: 0.9 < x.std() < 1.1),
    ],
)
def test_random_inputs_follow_their_names(name, about, holds):
    torch.manual_seed(0)
    spec = TensorSpec(**tensor("n", "n", description=about))
    assert holds(random_inputs.by_name(name, spec, (64, 64), torch.device("cpu")))


def test_an_indexers_key_cache_unpacks_to_normal_values():
    torch.manual_seed(0)
    pages = random_inputs.packed_key_cache((3, 64, 1, 132), torch.device("cpu")).view(3, -1)
    codes, scales = pages[:, : 64 * 128].view(torch.float8_e4m3fn), pages[:, 64 * 128 :].view(torch.float32)
    assert (codes.float().view(3, 64, 128) * scales[..., None]).std().item() == pytest.approx(1, abs=0.03)


def combined(parts):
    return st.tuples(parts, st.sampled_from(["+", "-", "*", "/", "//", "%"]), parts).map(
        lambda each: f"({' '.join(each)})"
    )


@QUICK
@given(
    st.recursive(st.sampled_from(["a", "b"]), combined, max_leaves=8), st.integers(0, 99), st.integers(0, 99)
)
def test_an_expression_gives_what_exact_arithmetic_gives_or_is_refused(text, a, b):
    try:
        exact = eval(text.replace("(", "F("), {"a": Fraction(a), "b": Fraction(b), "F": Fraction})
    except ZeroDivisionError:
        exact = -1
    if exact >= 0 and exact == int(exact):
        assert expressions.evaluate(text, {"a": a, "b": b}) == exact
    else:
        with pytest.raises(ValueError):
            expressions.evaluate(text, {"a": a, "b": b})


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "shape", "x", "rows"]), inner)
    ),
    max_leaves=6,
)


@QUICK
@given(st.data())
def test_any_value_in_any_field_is_read_or_refused_with_a_message(tmp_path_factory, data):
    files = json.loads(json.dumps([definition(), workload(4), RIGHT]))
    node = data.draw(st.sampled_from(files))
    while isinstance(node[key := data.draw(st.sampled_from(sorted(node)))], dict) and data.draw(
        st.booleans()
    ):
        node = node[key]
    node[key] = data.draw(JSON)
    try:
        assert read(tmp_path_factory.getbasetemp() / "any", files[0], [files[1]], files[2])[0].workloads
    except UsageError as error:
        assert ".json" in str(error)
