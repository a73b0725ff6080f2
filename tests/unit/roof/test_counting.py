import numpy
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from assay.roof.counting import NATIVE_CODE, WorkCounter


def counted(function, *inputs):
    inputs = [torch.rand(each) if isinstance(each, tuple) else each for each in inputs]
    with (
        torch.no_grad(),
        WorkCounter(inputs, function if isinstance(function, nn.Module) else nn.Module()) as counter,
    ):
        result = function(*inputs)
    return counter.work([result])


HEADS = (2, 4, 64, 16)


@pytest.mark.parametrize(
    ("function", "inputs", "flops"),
    [
        (torch.matmul, [(8, 16), (16, 32)], 2 * 8 * 16 * 32),
        (torch.matmul, [(3, 8, 16), (3, 16, 32)], 2 * 3 * 8 * 16 * 32),
        (torch.mv, [(8, 16), (16,)], 2 * 8 * 16),
        (nn.Linear(16, 32), [(5, 8, 16)], 2 * 40 * 16 * 32),
        (nn.Conv2d(4, 6, 3, groups=2), [(1, 4, 10, 10)], 2 * 6 * 64 * 2 * 9),
        (nn.ConvTranspose2d(4, 6, 3, stride=2), [(1, 4, 10, 10)], 2 * 4 * 100 * 6 * 9),
        (F.scaled_dot_product_attention, [HEADS] * 3, 4 * 8 * 64 * 64 * 16),
        (lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), [HEADS] * 3, 2 * 8 * 64 * 65 * 16),
        (nn.LSTM(16, 32, num_layers=2), [(5, 3, 16)], 2 * 15 * 4 * 32 * (16 + 3 * 32)),
        (nn.GRU(16, 32), [(5, 3, 16)], 2 * 15 * 3 * 32 * (16 + 32)),
        (
            nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(),
            [(2, 10, 32)],
            2 * 20 * (4 * 32 * 32 + 2 * 32 * 64) + 4 * 20 * 10 * 32,
        ),
    ],
)
def test_products_are_counted_in_every_form(function, inputs, flops):
    work = counted(function, *inputs)
    assert (work.matrix_flops, work.uncounted) == (flops, ())


@pytest.mark.parametrize(
    ("function", "inputs", "flops"),
    [
        (torch.relu, [(8, 16)], 128),
        (nn.MaxPool1d(3), [(1, 2, 12)], 2 * 4 * 3),
        (nn.MaxPool2d(2), [(1, 2, 8, 8)], 128),
        (nn.AvgPool3d(2, stride=1), [(1, 1, 3, 3, 3)], 8 * 8),
        (nn.AdaptiveAvgPool2d(2), [(1, 2, 8, 8)], 128),
        (F.mse_loss, [(8, 16), (8, 16)], 3 * 128),
        (F.smooth_l1_loss, [(8, 16), (8, 16)], 3 * 128),
        (F.cross_entropy, [(8, 16), torch.arange(8)], 4 * 128 + 8),
        (torch.fft.rfft, [(4, 64)], 2.5 * 256 * 6),
        (lambda x: x.t().contiguous(), [(8, 16)], 0),
    ],
)
def test_other_operations_are_counted(function, inputs, flops):
    work = counted(function, *inputs)
    assert (work.other_flops, work.uncounted) == (flops, ())


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: torch.linalg.inv(x), "linalg_inv_ex"),
        (lambda x: torch.from_numpy(numpy.exp(x.numpy())), NATIVE_CODE),
        (lambda x: torch.empty_like(x) + x, NATIVE_CODE),
    ],
)
def test_what_is_not_known_is_named(function, name):
    work = counted(function, (8, 8))
    assert name in work.uncounted
    assert (work.bytes, work.certain_bytes) == (512, 0)
    assert work.with_stated(99).flops == 99


@pytest.mark.parametrize(
    ("function", "inputs", "moved", "certain"),
    [
        (lambda x: x.exp() + x, [(100,)], 800, 800),
        (lambda x: x[:10] * 2, [(100,)], 80, 80),
        (lambda x, unused: x.sum(), [(100,), (100,)], 404, 404),
        (torch.neg, [torch.rand(1, 10).expand(10, 10)], 440, 440),
        (nn.Linear(10, 10, bias=False), [(1, 10)], 480, 80),
        (nn.Embedding(1000, 10), [torch.arange(2)], 16 + 80 + 80, 0),
        (lambda cache, at, new: cache.index_copy_(0, at, new), [(99, 10), torch.arange(2), (2, 10)], 176, 0),
        (lambda x, out: torch.neg(x, out=out), [(100,), (100,)], 800, 800),
    ],
)
def test_only_the_bytes_that_are_used_count(function, inputs, moved, certain):
    work = counted(function, *inputs)
    assert (work.bytes, work.certain_bytes) == (moved, certain)


def test_the_type_is_that_of_the_narrow_inputs():
    narrow = torch.rand(8, 8).bfloat16()
    assert counted(lambda x: x.float() @ x.float(), narrow).arithmetic == "bf16"
    assert counted(torch.mm, narrow.double(), narrow.double()).arithmetic == "fp64"


def test_a_copy_and_a_lone_product_are_told_from_the_rest():
    functions = lambda x: torch.cat([x, x]), lambda x: x @ x, lambda x: (x @ x).sum(), nn.Linear(8, 8)
    assert [counted(each, (8, 8)).shape for each in functions] == ["copy", "product", "other", "other"]
