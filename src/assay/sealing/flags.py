"""Chooses a sealed binary's architectures, and takes out the flags that would put source into it."""

import re
from collections.abc import Sequence

from assay.building.request import BuildRequest
from assay.errors import UsageError
from assay.formats.sealed import ARCHITECTURE
from assay.targets.gpus import visible_gpus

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


def asked(arch: str | None) -> list[str]:
    return [parse_architecture(arch)] if arch else []


def for_machine_code(
    request: BuildRequest, decided: Sequence[str], target_hardware: Sequence[str] = ()
) -> tuple[BuildRequest, list[str]]:
    """The request to seal, and its architectures: those that are `decided`, or else its own."""
    if not request.with_cuda:
        return request, []
    in_flags, others = split_architectures(request.cuda_cflags)
    in_list = re.findall(r"\d{1,2}\.\d[af]?", request.arch_list)
    own = in_flags or list(dict.fromkeys(map(parse_architecture, in_list)))
    local = next((gpu.architecture for gpu in visible_gpus()), None)
    chosen = list(decided) or choose_architectures(own, target_hardware, local)
    return request.model_copy(update={"cuda_cflags": (*machine_code_flags(chosen), *others)}), chosen


def choose_architectures(
    in_flags: Sequence[str], target_hardware: Sequence[str], local: str | None
) -> list[str]:
    """`local` is this machine's GPU, such as "9.0"."""
    here = [parse_architecture(local)] if local else []
    stated = [*[FALLBACK] * ("B200" in target_hardware), *(here if "LOCAL" in target_hardware else ())]
    return list(in_flags) or stated or here or [FALLBACK]


def machine_code_flags(architectures: Sequence[str]) -> list[str]:
    return [f"-gencode=arch={name.replace('sm', 'compute')},code={name}" for name in architectures]
