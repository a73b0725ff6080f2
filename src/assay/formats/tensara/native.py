"""Builds a solution in C, C++ or CUDA as Tensara does, and calls it through ctypes."""

import ctypes
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from assay.building import intercept
from assay.building.request import BuildRequest, SourceFile
from assay.formats.program import MissingEntryPoint
from assay.formats.tensara.reader import GPUS
from assay.problem import Source

_FLAGS = ("-std=c++20", "-O2")
_SUFFIXES = {"c": ".c", "c++": ".cpp", "cuda": ".cu"}


def build_request(source: Source, *, is_old: bool) -> BuildRequest:
    name = re.sub(r"^\W|[^\w.-]", "_", Path(source.name).stem) + _SUFFIXES[source.language]
    architectures = {each.removesuffix("a") if is_old else each for each in GPUS.values()}
    texts = source.companions | {name: source.text}
    return BuildRequest(
        name="solution",
        files=tuple(SourceFile(path=path, text=text) for path, text in texts.items()),
        units=(name,),
        cflags=_FLAGS,
        cuda_cflags=_FLAGS,
        with_cuda=source.language == "cuda",
        arch_list=";".join(sorted(architectures)),
        kind="plain",
    )


def load_solution(source: Source, argtypes: Sequence[Any], *, is_old: bool) -> Callable[..., None]:
    path = str(intercept.extension_for(build_request(source, is_old=is_old)))
    try:
        function = ctypes.CDLL(path).solution
    except OSError as error:
        raise MissingEntryPoint(
            f"{source.name} does not link: {str(error).removeprefix(path + ': ')}."
        ) from None
    except AttributeError:
        raise MissingEntryPoint(
            f'{source.name} does not define an extern "C" function named solution.'
        ) from None
    pointers = [kind is ctypes.c_void_p or issubclass(kind, ctypes._Pointer) for kind in argtypes]
    function.argtypes = [
        ctypes.c_void_p if each else kind for each, kind in zip(pointers, argtypes, strict=True)
    ]
    function.restype = None

    def call(*arguments: object) -> None:
        function(
            *(
                (value.data_ptr() if is_pointer else value.item())
                if isinstance(value, torch.Tensor)
                else value
                for value, is_pointer in zip(arguments, pointers, strict=True)
            )
        )

    return call
