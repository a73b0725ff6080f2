"""What a Tensara problem imports as `problem`."""

import ctypes
import hashlib
from typing import Any

import torch

_TYPES: dict[str, tuple[type, torch.dtype]] = {
    "float": (ctypes.c_float, torch.float32),
    "double": (ctypes.c_double, torch.float64),
    "float16": (ctypes.c_uint16, torch.float16),
    "float8": (ctypes.c_uint8, torch.float8_e4m3fn),
    "float4": (ctypes.c_uint8, torch.float4_e2m1fn_x2),
    "int": (ctypes.c_int, torch.int32),
    "uint8_t": (ctypes.c_uint8, torch.uint8),
    "size_t": (ctypes.c_size_t, torch.int64),
    "uint64_t": (ctypes.c_uint64, torch.int64),
    "uint32_t": (ctypes.c_uint32, torch.int32),
}


class TensaraProblem:
    parameters: list[dict[str, Any]] | None = None

    def __init__(self, name: str, time_limit: float = 100) -> None:
        self.name = name
        self.time_limit = time_limit

    @staticmethod
    def get_seed(text: str) -> int:
        digest = hashlib.md5(text.encode(), usedforsecurity=False).digest()
        return int.from_bytes(digest[:4], "little") & 0x7FFFFFFF

    def param_dtype(self, key: int | str) -> torch.dtype:
        parameters = self.parameters or []
        chosen = parameters[key] if isinstance(key, int) else {each["name"]: each for each in parameters}[key]
        return _TYPES.get(chosen["type"], _TYPES["float"])[1]

    def get_function_signature(self) -> dict[str, Any]:
        if self.parameters is None:
            raise NotImplementedError("The problem has neither `parameters` nor `get_function_signature`.")
        types = [ctypes.c_void_p if each["pointer"] else _TYPES[each["type"]][0] for each in self.parameters]
        return {"argtypes": types, "restype": None}

    def get_flops(self, test_case: dict[str, Any]) -> float | None:
        return None

    def supports_flops(self) -> bool:
        return True

    def get_extra_params(self, test_case: dict[str, Any]) -> list[Any]:
        return []


Problem = TensaraProblem
