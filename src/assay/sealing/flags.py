"""Chooses a sealed binary's architectures, and takes out the flags that would put source into it."""

import re
from collections.abc import Sequence

from assay.errors import UsageError
from assay.formats.sealed import ARCHITECTURE

FALLBACK = "sm_100a"
_ARCHITECTURE_FLAGS = ("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code")
_REVEALING_FLAGS = (
    *("-G", "--device-debug", "-lineinfo", "--generate-line-info"),
    *("-g", "--debug", "-src-in-ptx", "--source-in-ptx"),
)


def split_architectures(cuda_cflags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The architectures that the flags name, and the other flags that are safe."""
    named, others = [], []
    words = iter(cuda_cflags)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in _ARCHITECTURE_FLAGS:
            text = value if equals else next(words, "")
            named += re.findall(r"sm_(\d+[af]?)", text) or re.findall(r"compute_(\d+[af]?)", text)
        elif word not in _REVEALING_FLAGS:
            others.append(word)
    return [f"sm_{number}" for number in dict.fromkeys(named)], others


def parse_architecture(text: str) -> str:
    name = "sm_" + text.strip().removeprefix("sm_").replace(".", "")
    if not ARCHITECTURE.fullmatch(name):
        raise UsageError(f"The architecture must look like sm_90 or sm_100a, not {text!r}.")
    return name


def choose_architectures(
    asked: str | None, in_flags: Sequence[str], target_hardware: Sequence[str], local: str | None
) -> list[str]:
    """`local` is this machine's GPU, such as "9.0"."""
    here = [parse_architecture(local)] if local else []
    stated = [*[FALLBACK] * ("B200" in target_hardware), *(here if "LOCAL" in target_hardware else ())]
    return [parse_architecture(asked)] if asked else list(in_flags) or stated or here or [FALLBACK]


def machine_code_flags(architectures: Sequence[str]) -> list[str]:
    return [f"-gencode=arch={name.replace('sm', 'compute')},code={name}" for name in architectures]
