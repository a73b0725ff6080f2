"""Notices whether a problem's code has changed torch or the process, which would reach later problems."""

import os

import torch

_NAMESPACES = (torch, torch.nn, torch.nn.functional, torch.nn.init, torch.Tensor, torch.nn.Module)


class TorchStateSnapshot:
    def __init__(self) -> None:
        self._threads = torch.get_num_threads()
        self._settings = _settings()
        self._names = [dict(vars(namespace)) for namespace in _NAMESPACES]

    def has_changed(self) -> bool:
        return _settings() != self._settings or any(
            vars(namespace).get(name) is not value
            for namespace, names in zip(_NAMESPACES, self._names, strict=True)
            for name, value in names.items()
        )

    def restore_threads(self) -> None:
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)


def _settings() -> tuple[object, ...]:
    backends = torch.backends
    cuda, cudnn = backends.cuda, backends.cudnn
    try:
        return (
            *(torch.get_default_dtype(), torch.get_default_device(), torch.get_float32_matmul_precision()),
            *(torch.are_deterministic_algorithms_enabled(), torch.is_autocast_enabled("cuda")),
            *(cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32, backends.mkldnn.enabled),
            cuda.matmul.allow_fp16_reduced_precision_reduction,
            cuda.matmul.allow_bf16_reduced_precision_reduction,
            *(cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()),
            {name: value for name, value in os.environ.items() if not name.startswith("CUDA_MODULE")},
        )
    except RuntimeError:  # torch will not name the precision once it has been set in two ways
        return (object(),)
