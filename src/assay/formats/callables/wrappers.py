"""Pickles the wrappers that hold compiled code or a cache, as the call that makes them anew."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

_CACHED: Any = type(functools.cache(id))
_TRITON_OPTIONS = ("version", "do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")


class Wrapper(NamedTuple):
    decorator: Callable[[Any], Any]
    wrapped: Any


def unwrap(value: Any) -> Wrapper | None:
    if type(value) is _CACHED:
        return Wrapper(functools.partial(_cached, **value.cache_parameters()), value.__wrapped__)
    return _triton_function(value) or _compiled(value)


def compile_in_place(module: torch.nn.Module, state: tuple[Any, Callable[[Any], Any]]) -> None:
    """For `Module.compile`, which torch forgets when it pickles."""
    module.__setstate__(state[0])
    module._compiled_call_impl = state[1](module._call_impl)


def _cached(function: Callable[..., Any], **options: Any) -> Any:
    return functools.lru_cache(**options)(function)


def _triton_function(value: Any) -> Wrapper | None:
    """Autotuners and heuristics are plain data around one of these."""
    kinds = {each.__name__ for each in type(value).__mro__ if each.__module__.startswith("triton.")}
    if "InterpretedFunction" in kinds:
        options = value.kwargs
    elif "JITFunction" in kinds:
        options = {name: getattr(value, name) for name in _TRITON_OPTIONS if hasattr(value, name)}
        options |= {"repr": getattr(value, "_repr", None), "launch_metadata": value.launch_metadata}
    elif "ConstexprFunction" in kinds:
        options = {}
    else:
        return None
    kind: Any = type(value)
    return Wrapper(functools.partial(kind, **options), value.fn)


def _compiled(value: Any) -> Wrapper | None:
    """A result of `torch.compile` or `torch.compiler.disable`."""
    if (dynamo := sys.modules.get("torch._dynamo.eval_frame")) is None:
        return None
    if isinstance(value, dynamo.OptimizedModule):
        context, wrapped = value.dynamo_ctx, value._orig_mod
    elif inspect.isfunction(value) and value.__globals__ is vars(dynamo):
        context = inspect.getclosurevars(value).nonlocals.get("self")
        wrapped = getattr(value, "_torchdynamo_orig_callable", None)
    else:
        return None
    if isinstance(context, dynamo.DisableContext):
        return Wrapper(torch.compiler.disable, wrapped)
    if not isinstance(context, dynamo.OptimizeContext):
        return None
    return Wrapper(functools.partial(torch.compile, **_compile_options(context)), wrapped)


def _compile_options(context: Any) -> dict[str, Any]:
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    options = {"fullgraph": bool(context.fullgraph), "dynamic": context._dynamic}
    if isinstance(backend, torch._TorchCompileInductorWrapper):  # its mode has become options
        return options | {"options": backend.config or None}
    if isinstance(backend, torch._TorchCompileWrapper):
        is_named = backend.compiler_name in torch.compiler.list_backends(())
        return (
            options | {"backend": backend.compiler_name if is_named else backend.compiler_fn} | backend.kwargs
        )
    return options | {"backend": backend}
