import ctypes
from importlib import resources

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.building.support import build_support_library
from assay.checks.drawing import parallel
from assay.memory import native

PART = 320


@pytest.fixture(scope="module", autouse=True)
def small_parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twister")
    source = resources.files(parallel.__package__).joinpath("twister.cpp").read_text()
    (folder / "twister.so").write_bytes(build_support_library("twister", source, folder))
    library = ctypes.CDLL(str(folder / "twister.so"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "library", lambda: library)
        patch.setattr(parallel, "_PART_ELEMENTS", PART)
        yield


def drawn(method, size, dtype=torch.float32, earlier=0):
    torch.manual_seed(size)
    torch.rand(earlier)
    weight = torch.nn.Parameter(torch.empty(size, dtype=dtype))
    assert getattr(torch.nn.init, method)(weight, -0.5, 2.0) is weight
    return weight.tolist(), torch.randn(3).tolist()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sampled_from(["uniform_", "normal_"]),
    st.integers(4 * PART, 20 * PART),
    st.sampled_from([torch.float32, torch.bfloat16, torch.float16]),
    st.sampled_from([0, 1, 303, 304, 305, 623, 624, 625]),
)
def test_parts_give_the_values_of_one_draw_and_the_same_later_ones(method, size, dtype, earlier):
    seamless, draw_parts = [], parallel._draw_parts
    with pytest.MonkeyPatch.context() as patch, parallel.drawing_on_all_cores():
        patch.setattr(parallel, "_draw_parts", lambda *args: seamless.append(draw_parts(*args)) or True)
        found = drawn(method, size, dtype, earlier)
    assert seamless == [True]
    assert found == drawn(method, size, dtype, earlier)


def test_a_type_that_takes_more_numbers_than_expected_is_drawn_again_as_a_whole(monkeypatch):
    monkeypatch.setattr(parallel, "_ONE_NUMBER_EACH", [torch.float64])
    with parallel.drawing_on_all_cores():
        found = drawn("uniform_", 9 * PART, torch.float64)
    assert found == drawn("uniform_", 9 * PART, torch.float64)


def test_a_given_generator_moves_and_the_default_one_stays():
    ours, theirs = (torch.Generator().manual_seed(5) for _ in range(2))
    before = torch.get_rng_state()
    with parallel.drawing_on_all_cores():
        found = torch.empty(9, PART).normal_(std=3, generator=ours)
    assert torch.equal(found, torch.empty(9, PART).normal_(std=3, generator=theirs))
    assert torch.equal(ours.get_state(), theirs.get_state())
    assert torch.equal(torch.get_rng_state(), before)
