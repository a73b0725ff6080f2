import pytest
import torch

from assay.checks.valid_answers.dropout_statistics import difference


def calls(x, rate, shared, after=lambda y: y):
    """One draw decides all elements along the `shared` axes."""
    shape = [1 if axis in shared else size for axis, size in enumerate(x.shape)]
    return [{"output": after(x * (torch.rand(shape) >= rate) / (1 - rate))} for _ in range(10)]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize("after", [lambda y: y, lambda y: y.softmax(-1), lambda y: y.cumsum(1)])
@pytest.mark.parametrize(("shape", "shared"), [((40, 50), ()), ((3, 700), ()), ((8, 32, 6, 6), (2, 3))])
def test_the_same_dropout_with_other_random_numbers_agrees(shape, shared, after):
    for rate in (0.1, 0.2, 0.5):
        x = torch.randn(shape, dtype=torch.float64)
        assert not difference(calls(x, rate, shared, after), calls(x, rate, shared, after))


@pytest.mark.parametrize("draw", [torch.rand, torch.randn])
@pytest.mark.parametrize(("wanted", "given"), [((), (0,)), ((), (1,)), ((), (2,)), ((2,), ()), ((0,), (1,))])
def test_a_mask_that_is_shared_along_other_axes_differs(draw, wanted, given):
    x = draw(24, 32, 40, dtype=torch.float64)
    assert f"along axis {min(wanted + given)}" in difference(calls(x, 0.2, wanted), calls(x, 0.2, given))


def test_an_output_that_is_not_a_number_differs():
    x = torch.rand(8, 8, dtype=torch.float64)
    assert "mean is nan" in difference(calls(x, 0.2, ()), calls(x * torch.nan, 0.2, ()))
