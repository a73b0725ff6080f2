"""Draws the inputs of type `random`. SOL-ExecBench chooses their values by name and by description."""

import math
import re
from collections.abc import Callable

import torch

from assay.formats.flashinfer_trace.definition import TensorSpec

_WIDE_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
_BINARY_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
_BINARY_WORDS = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")
_UNIFORM = {"A": (-1.0, -0.001), "A_log": (-5.0, -1.0), "g": (-5.0, 0.0)}
_FLOAT4_STEPS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)  # halfway between the values of E2M1


def torch_type(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, "float4_e2m1fn_x2" if "float4" in name else name)
    return dtype


def stored_size(size: tuple[int, ...], dtype: torch.dtype) -> tuple[int, ...]:
    """Two four-bit numbers share an element."""
    return (*size[:-1], size[-1] // 2) if size and dtype is torch.float4_e2m1fn_x2 else size


def by_type(size: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if dtype in _WIDE_FLOATS:
        return torch.randn(size, dtype=dtype, device=device)
    if dtype is torch.float4_e2m1fn_x2:
        values = torch.randn(size, device=device)
        codes = torch.bucketize(values.abs(), values.new_tensor(_FLOAT4_STEPS)) + 8 * (values < 0)
        return (codes[..., :-1:2] + 16 * codes[..., 1::2]).to(torch.uint8).view(dtype)
    if dtype.is_floating_point:
        return torch.randn(size, device=device).clamp_(-2, 2).to(dtype)
    low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (-1024, 1024))
    return torch.randint(low, high, size, dtype=dtype, device=device)


def packed_key_cache(size: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """An indexer's pages: all keys in float8, then a float32 scale for each. Random bytes would hold NaN."""
    keys = torch.randn((*size[:-1], size[-1] - torch.float32.itemsize), device=device)
    scales = keys.abs().amax(-1, keepdim=True) / torch.finfo(torch.float8_e4m3fn).max
    parts = (keys / scales).to(torch.float8_e4m3fn), scales
    return torch.cat([each.flatten(1).view(torch.int8) for each in parts], 1).view(size)


def by_name(name: str, spec: TensorSpec, size: tuple[int, ...], device: torch.device) -> torch.Tensor:
    dtype = torch_type(spec.dtype)
    if dtype not in _WIDE_FLOATS or spec.shape is None:
        return by_type(size, dtype, device)
    stem, about = name.rstrip("0123456789"), (spec.description or "").lower()

    def blank() -> torch.Tensor:
        return torch.empty(size, dtype=dtype, device=device)

    def normal() -> torch.Tensor:
        return torch.randn(size, dtype=dtype, device=device)

    is_square = len(size) >= 2 and size[-1] == size[-2]
    is_causal = name in ("attention_mask", "causal_mask") or ("attention mask" in about and "causal" in about)
    is_binary = name in _BINARY_MASKS or (
        name.endswith("_mask") and any(word in about for word in _BINARY_WORDS)
    )
    is_softmax = name in ("attn_weights", "attention_weights", "routing_weights") or (
        "softmax" in about and "output" in about
    )
    is_weight = re.search(r"^weight$|_(weights?|projs?|weight_matrix)$", stem)
    rules: list[tuple[object, Callable[[], torch.Tensor]]] = [
        # As draws without spread, so that the probes still reach them.
        (re.search(r"norm\d*_weight$", name), lambda: blank().normal_(1, 0)),
        (re.search(r"norm\d*_bias$", name), lambda: blank().normal_(0, 0)),
        (is_square and is_causal, lambda: blank().fill_(torch.finfo(dtype).min).triu_(1)),
        (is_binary, lambda: torch.randint(0, 2, size, device=device).to(dtype)),
        (name in ("cos", "cos_cached", "rope_cos"), lambda: normal().clamp_(-math.pi, math.pi).cos_()),
        (name in ("sin", "sin_cached", "rope_sin"), lambda: normal().clamp_(-math.pi, math.pi).sin_()),
        (
            re.search(r"(^|_)(rstd|std|var)$|^variance$", stem) or name.endswith("_variance"),
            lambda: normal().abs_() + 0.1,
        ),
        (name in _UNIFORM, lambda: blank().uniform_(*_UNIFORM[name])),
        (name == "A_cumsum", lambda: blank().uniform_(-0.1, 0).cumsum(-1)),
        (is_softmax, lambda: normal().softmax(-1)),
        (len(size) >= 2 and is_weight, lambda: normal() / math.sqrt(max(size[-1], 1))),
    ]
    return next((draw for applies, draw in rules if applies), normal)()
