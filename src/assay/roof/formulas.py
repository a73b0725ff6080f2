"""How many floating-point operations each of ATen's operators stands for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

Formula = Callable[[dict[str, Any], torch.Tensor], float]
"""Gets the arguments by the names in the operator's schema, and its first result."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


GATHERS = _words("index _unsafe_index index_select gather take embedding masked_select")
SCATTERS = _words(
    "index_put _index_put_impl index_copy index_add index_reduce index_fill put masked_scatter "
    "scatter scatter_add scatter_reduce"
)
MASKS = _words("tril triu where masked_fill nonzero _local_scalar_dense")
UNWRITTEN = _words("empty empty_like empty_strided new_empty new_empty_strided empty_permuted")
FILLS = UNWRITTEN | _words(
    "zeros zeros_like new_zeros zero ones ones_like new_ones full full_like new_full fill arange linspace "
    "eye scalar_tensor tril_indices triu_indices resize set sym_size is_same_size record_stream"
)
MOVES = _words(
    "clone copy _to_copy _unsafe_view lift_fresh_copy cat stack repeat repeat_interleave flip roll tril triu "
    "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d "
    "replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle im2col diag_embed block_diag "
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d _local_scalar_dense unsafe_split "
    "unsafe_split_with_sizes split_with_sizes_copy slice_scatter select_scatter slice_backward "
    "select_backward _cudnn_rnn_flatten_weight _use_cudnn_rnn_flatten_weight"
)
_DRAWS = _words("rand rand_like randn randn_like randint bernoulli uniform normal exponential")

# For each element of the first tensor. They are the textbook's counts, with 1 for exp and the like.
_PER_INPUT = {
    name: count
    for count, names in {
        1: "sum nansum mean prod amax amin max min argmax argmin any all equal nonzero count_nonzero "
        "bincount histc trace col2im masked_fill floor_divide log_sigmoid_forward cumsum cumprod cummax "
        "cummin topk kthvalue median _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d "
        "adaptive_max_pool3d embedding_dense_backward complex polar",
        2: "aminmax linalg_vector_norm norm _prelu_kernel native_dropout glu hardswish",
        3: "mse_loss smooth_l1_loss huber_loss soft_margin_loss _softmax_backward_data "
        "_log_softmax_backward_data",
        4: "var std var_mean std_mean _softmax _safe_softmax _log_softmax logsumexp logcumsumexp "
        "_fused_rms_norm multi_margin_loss _thnn_fused_lstm_cell _thnn_fused_gru_cell",
        7: "native_layer_norm native_group_norm native_batch_norm cudnn_batch_norm _native_batch_norm_legit "
        "_native_batch_norm_legit_no_training binary_cross_entropy binary_cross_entropy_with_logits",
        14: "native_layer_norm_backward native_group_norm_backward native_batch_norm_backward",
    }.items()
    for name in names.split()
}


def _first(arguments: dict[str, Any]) -> torch.Tensor:
    return next(each for each in arguments.values() if isinstance(each, torch.Tensor))


def _product(left: str) -> Formula:
    return lambda arguments, result: 2 * result.numel() * arguments[left].shape[-1]


def _convolution(arguments: dict[str, Any], result: torch.Tensor) -> float:
    positions = arguments["input"] if arguments["transposed"] else result
    return float(2 * positions.numel() * math.prod(arguments["weight"].shape[1:]))


def _convolution_backward(arguments: dict[str, Any], result: torch.Tensor) -> float:
    return _convolution(arguments, arguments["grad_output"]) * int(sum(arguments["output_mask"][:2]))


def _attention(arguments: dict[str, Any], result: torch.Tensor) -> float:
    query, value = arguments["query"], arguments["value"]
    queries, keys = query.shape[-2], value.shape[-2]
    pairs = queries * keys
    if arguments.get("is_causal"):
        square = min(queries, keys)
        pairs = square * (square + 1) // 2 + (queries - square) * keys
    return float(2 * math.prod(query.shape[:-2]) * pairs * (query.shape[-1] + value.shape[-1]))


def _attention_backward(arguments: dict[str, Any], result: torch.Tensor) -> float:
    return 2.5 * _attention(arguments, result)


def _attention_layer(source: str) -> Formula:
    def flops(arguments: dict[str, Any], result: torch.Tensor) -> float:
        tokens, keys = arguments[source], arguments.get("key", arguments[source])
        return _through(tokens, list(arguments.values())[3:]) + float(4 * tokens.numel() * keys.shape[-2])

    return flops


def _through(tokens: torch.Tensor, weights: Sequence[Any]) -> float:
    """Each token is multiplied by each of the matrices."""
    matrices = (each for each in weights if isinstance(each, torch.Tensor) and each.dim() == 2)
    return 2.0 * math.prod(tokens.shape[:-1]) * sum(each.numel() for each in matrices)


def _pooling(dimensions: int) -> Formula:
    def flops(arguments: dict[str, Any], result: torch.Tensor) -> float:
        window = arguments["kernel_size"]
        return float(result.numel() * math.prod(window * (dimensions // len(window))))

    return flops


def _fourier(arguments: dict[str, Any], result: torch.Tensor) -> float:
    signal = max(arguments["self"], result, key=torch.Tensor.numel)
    length = math.prod(signal.shape[axis] for axis in arguments["dim"])
    return (5 if signal.is_complex() else 2.5) * signal.numel() * math.log2(max(length, 2))


def _sorting(arguments: dict[str, Any], result: torch.Tensor) -> float:
    return result.numel() * math.log2(max(result.shape[arguments.get("dim", -1)] if result.dim() else 1, 2))


def _interpolation(points: int) -> Formula:
    return lambda arguments, result: 2 * points * result.numel()


def _scattered(arguments: dict[str, Any], result: torch.Tensor) -> float:
    return scattered_elements(arguments)


def scattered_elements(arguments: dict[str, Any]) -> int:
    values = [arguments.get(name) for name in ("values", "source", "src", "index")]
    return max((each.numel() for each in values if isinstance(each, torch.Tensor)), default=0)


_ATTENTIONS = [
    f"_scaled_dot_product_{kind}"
    for kind in ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
]
MATRIX: dict[str, Formula] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "_scaled_mm", "_int_mm"), _product("self")),
    "addmm": _product("mat1"),
    "_addmm_activation": _product("mat1"),
    "addmv": _product("mat"),
    "baddbmm": _product("batch1"),
    "addbmm": lambda arguments, result: len(arguments["batch1"]) * _product("batch1")(arguments, result),
    "convolution": _convolution,
    "_convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **dict.fromkeys(_ATTENTIONS, _attention),
    **dict.fromkeys((f"{name}_backward" for name in _ATTENTIONS), _attention_backward),
    "_native_multi_head_attention": _attention_layer("query"),
    "_transformer_encoder_layer_fwd": _attention_layer("src"),
    "_cudnn_rnn": lambda arguments, result: _through(arguments["input"], arguments["weight"]),
    "mkldnn_rnn_layer": lambda arguments, result: _through(
        arguments["input"], [arguments["weight0"], arguments["weight1"]]
    ),
}
_OTHER: dict[str, Formula] = {
    **dict.fromkeys(("max_pool2d_with_indices", "avg_pool2d"), _pooling(2)),
    **dict.fromkeys(("max_pool3d_with_indices", "avg_pool3d"), _pooling(3)),
    **dict.fromkeys(("_fft_r2c", "_fft_c2r", "_fft_c2c"), _fourier),
    **dict.fromkeys(("index_add", "index_reduce", "scatter_add", "scatter_reduce"), _scattered),
    **dict.fromkeys(("nll_loss_forward", "nll_loss2d_forward"), lambda given, _: given["target"].numel()),
    **dict.fromkeys(_DRAWS, lambda _, result: result.numel()),
    "sort": _sorting,
    "upsample_linear1d": _interpolation(2),
    "upsample_bilinear2d": _interpolation(4),
    "upsample_trilinear3d": _interpolation(8),
    "upsample_bicubic2d": _interpolation(16),
    "grid_sampler_2d": _interpolation(4),
}


def other_flops(
    name: str, arguments: dict[str, Any], result: torch.Tensor, *, pointwise: bool
) -> float | None:
    """For an operator that is not in `MATRIX`. None if it is not known."""
    if name in _OTHER:
        return _OTHER[name](arguments, result)
    if name in MOVES or name in FILLS or name in GATHERS or name in SCATTERS:
        return 0
    if name in _PER_INPUT:
        return _PER_INPUT[name] * _first(arguments).numel()
    return result.numel() if pointwise else None
