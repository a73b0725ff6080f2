import pytest
import torch

from assay.checks.drawing.inputs import InputSample, InputSource
from assay.checks.probes import DEFAULT_INPUTS, SIGNED, VALUE_PROBES
from assay.errors import ProblemError


def generated(function, probe, seed=1, dtype=torch.float32):
    source = InputSource(lambda seed: function(), torch.device("cpu"), dtype, probing=True)
    tensors = [torch.empty_strided(each.shape, each.strides, dtype=each.element) for each in source.layouts]
    source.fill(InputSample(probe, seed), tensors)
    return tensors


@pytest.mark.parametrize("probe", [DEFAULT_INPUTS, *VALUE_PROBES], ids=lambda probe: probe.id)
def test_a_seed_fixes_the_values_and_a_probe_keeps_their_structure(probe):
    def inputs():
        return [torch.rand(9, 9).triu(), torch.empty(5, 70).uniform_().softmax(1), torch.rand(3, 40).T]

    triangle, shares, transposed = generated(inputs, probe)
    assert not triangle.tril(-1).any()
    assert torch.allclose(shares.sum(1), torch.ones(5))
    assert transposed.stride() == (1, 40)
    assert torch.equal(transposed, generated(inputs, probe)[2])
    assert not torch.equal(transposed, generated(inputs, probe, seed=2)[2])


def test_random_values_that_become_integers_masks_or_scalars_are_left_alone():
    def inputs():
        return [
            (torch.rand(999) * 10).long(),
            (torch.rand(999) > 0.9).float(),
            torch.rand(999),
            torch.rand(()),
        ]

    indices, mask, values, scalar = generated(
        inputs, next(probe for probe in VALUE_PROBES if probe.id == "negative")
    )
    assert indices.min() >= 0 and indices.max() <= 9
    assert 0.05 < mask.mean() < 0.15
    assert values.max() < 0 <= scalar


def test_an_input_that_is_changed_after_it_is_generated_keeps_the_change():
    def inputs():
        x = torch.rand(50, 50)
        x[0] = 7
        return [x, torch.rand(50).add_(100)]

    patched, shifted = generated(inputs, SIGNED, dtype=torch.float16)
    assert (patched[0] == 7).all() and patched.min() < 0
    assert shifted.min() > 80


def test_inputs_of_a_random_size_keep_one_size_and_get_fresh_values():
    def inputs():
        return [torch.rand(int(torch.randint(2, 10**4, ())))]

    (first,), (second,) = (generated(inputs, DEFAULT_INPUTS, seed) for seed in (1, 2))
    assert first.shape == second.shape
    assert not torch.equal(first, second)


def test_a_size_that_no_seed_holds_still_is_the_problems_fault():
    sizes = iter(range(2, 999))
    with pytest.raises(ProblemError, match="change their shape"):
        generated(lambda: [torch.rand(next(sizes))], DEFAULT_INPUTS)
