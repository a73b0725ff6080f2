"""The two builds with torch's real headers, which are slow, and all that is compared with them."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from assay.backports import ignoring_warnings
from assay.building.intercept import ExtensionBuildError

CONFORMANCE = Path(__file__).with_name("conformance.cpp")
# The parts of <torch/extension.h> that define what is compared. The rest is mostly torch::nn, and slow.
REAL_HEADERS = """#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/types.h>
#include <ATen/Parallel.h>
"""
ARGUMENTS = [
    *(
        0,
        7,
        -1,
        2**31,
        2**63,
        2**64,
        10**400,
        True,
        None,
        1.0,
        2.5,
        1e300,
        1j,
        "é",
        "12",
        b"ab",
        bytearray(b"a"),
    ),
    *(np.int64(3), np.float32(2.5), np.float64(2.5), np.bool_(True), np.array([1, 2]), object(), {1: 2}, {3}),
    *([], [1, 2], (1, 2.5), [1, "a"], range(2), torch.Size([4, 5]), {1: 2}.keys()),
    *(torch.tensor(2), torch.tensor(2.5), torch.tensor([1, 2]), torch.nn.Parameter(torch.ones(1))),
]


def sample():
    return torch.tensor([[1.0, -2.0, 3.0], [0.5, 4.0, -1.5]])


@pytest.fixture(scope="module")
def modules(make_extensions, tmp_path_factory):
    real = tmp_path_factory.mktemp("real") / CONFORMANCE.name
    real.write_text(CONFORMANCE.read_text().replace("#include <torch/extension.h>\n", REAL_HEADERS))
    sources = {"light": CONFORMANCE, "full": real}
    return [
        make_extensions(route).load(
            "conformance", str(path), extra_cflags=[f"-DCONFORMANCE_OPS=conformance_{route}"]
        )
        for route, path in sources.items()
    ]


def described(value):
    if isinstance(value, torch.Tensor):
        return type(value), value.dtype, value.shape, value.stride(), value.requires_grad, value.tolist()
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return type(value), value


def outcome(function, *args, **kwargs):
    try:
        return described(function(*args, **kwargs))
    except Exception as error:  # noqa: BLE001
        return type(error), str(error).partition("\n")[0]


@pytest.mark.parametrize(
    "name",
    ["factories", "literals", "operators", "methods", "functions", "indexed", "facts", "doubled_in_parallel"],
)
def test_tensor_code_gives_the_same_results(modules, name):
    shim, real = (described(getattr(module, name)(sample())) for module in modules)
    assert shim == real


def test_a_number_that_does_not_fit_its_tensor_is_refused_alike(modules):
    light, real = (outcome(module.too_large) for module in modules)
    assert light == real and light[0] is RuntimeError


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("inferred", (2.0, None, [3, 2])),
        ("declared", (2,)),
        ("declared", (2.0, torch.ones(3), [4])),
        ("filled", (7,)),
        ("pieces", ()),
    ],
)
@pytest.mark.usefixtures("modules")
def test_custom_operators_have_the_same_schema_and_results(name, arguments):
    def seen(route):
        operator, x = getattr(getattr(torch.ops, f"conformance_{route}"), name), sample()
        return str(operator.default._schema).partition("::")[2], outcome(operator, x, *arguments), x.tolist()

    assert seen("light") == seen("full")


def test_random_operators_draw_from_the_default_generator(modules):
    draws = []
    for function in (modules[0].seeded, torch.randn_like):
        torch.manual_seed(1)
        draws.append(function(sample()))
    assert torch.equal(*draws)


def test_host_math_keeps_its_float_overloads(modules):
    assert [module.host_math() for module in modules] == [(1.5, 4), (1.5, 4)]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int32])
def test_dispatch_and_accessors_round_and_refuse_alike(modules, dtype):
    shim, real = (outcome(module.dispatched_sum, (sample() * 1.1).to(dtype)) for module in modules)
    assert shim == real


@pytest.mark.parametrize("name", ["fail", "fail_wrapped"])
@pytest.mark.parametrize("how", range(14))
def test_exceptions_have_the_same_type_and_message(modules, name, how):
    shim, real = (outcome(getattr(module, name), how, sample()) for module in modules)
    assert issubclass(real[0], Exception)
    assert shim == real


@pytest.mark.parametrize(
    "kind",
    ["int", "size", "float", "bool", "string", "tensor", "scalar", "optional", "vector", "tuple", "sizes"],
)
def test_arguments_convert_as_in_pybind11(modules, kind):
    with ignoring_warnings():
        shim, real = (
            [outcome(getattr(module, f"echo_{kind}"), value) for value in ARGUMENTS] for module in modules
        )
    assert [
        (value, ours, theirs)
        for value, ours, theirs in zip(ARGUMENTS, shim, real, strict=True)
        if ours != theirs
    ] == []


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((1,), {}),
        ((), {"c": 2, "a": 1}),
        ((1, 2, 3), {}),
        ((), {}),
        ((1,), {"a": 1}),
        ((1,), {"d": 1}),
        ((1,) * 4, {}),
    ],
)
def test_keywords_and_defaults_bind_alike(modules, args, kwargs):
    shim, real = (outcome(module.keywords, *args, **kwargs) for module in modules)
    assert shim == real


def test_a_returned_argument_is_the_same_python_object(modules):
    for module in modules:
        x = sample()
        assert module.in_place(x) is x
        assert x._use_count() == 1


def test_torch_warnings_reach_python(modules):
    for module in modules:
        with pytest.warns(UserWarning, match="careful: 3"):
            module.warn()


REFUSED = [
    "float largest = FLT_MAX;",
    "Tensor y = x;",
    "auto type = at::kFloat32;",
    "c10::Tensor y;",
    "int count = x.sizes();",
    "if (x) return;",
    "x.sizes()[0] = 1;",
    "float* values = x.data_ptr();",
    "x.clone().accessor<float, 1>();",
    "at::IntArrayRef sizes = x.sizes(); sizes = {1L, 2L};",
    "torch::zeros({1.5, 2.0});",
    "torch::zeros({2}, x);",
    "torch::Device device = 0;",
    "at::Scalar number = x;",
    "int type = x.scalar_type();",
    "at::ScalarType type = x.dtype();",
    "x.index({x.sizes().size()});",
    "x.index(x);",
    "std::as_const(x).index_put_({0}, 1);",
    "relu(x);",
    "if (x.dim()) TORCH_CHECK(true); else return;",
    'AT_DISPATCH_FLOATING_TYPES(x.type(), "f", [&] {});',
    'AT_DISPATCH_FLOATING_TYPES(x.dtype(), "f", [&] {});',
    "at::cuda::getCurrentCUDAStream();",
    "std::mt19937 engine;",
]


def test_the_shim_headers_refuse_what_the_real_ones_refuse(make_extensions):
    functions = [f"void f{number}(torch::Tensor x) {{ {body} }}" for number, body in enumerate(REFUSED)]
    # Reaching its limit of errors spares the compiler the headers' templates, which are a third of its work.
    last_errors = ["static_assert(false);"] * 99
    flags = ["-fdiagnostics-plain-output", "-ftrack-macro-expansion=0", "-fmax-errors=99"]
    # The shim lacks `grad`. Without that doubt, the log would end after the first errors that are final.
    first = "torch::Tensor relu(const torch::Tensor& x) { return x.grad(); }"
    source = "\n".join([first, *functions, *last_errors])
    first_line = 3
    # The second build falls back as a verdict does.
    for extensions, route in ((make_extensions("light"), "light"), (make_extensions(), "full")):
        with pytest.raises(ExtensionBuildError) as failure:
            extensions.load_inline("refused", source, extra_cflags=flags)
        report = failure.value.report
        lines = {int(line) for line in re.findall(r"main\.cpp:(\d+):\d+: error", report.log)}
        assert (report.status, report.route) == ("compile_error", route)
        assert [body for line, body in enumerate(REFUSED, first_line) if line not in lines] == []
