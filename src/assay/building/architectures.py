"""Chooses the one GPU architecture to compile for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# Without a GPU the code is only checked. Hopper has the instructions that most kernels use.
DEFAULT_ARCH = "9.0"
_FAMILIES = {
    "Turing": "7.5+PTX",
    "Ampere": "8.0;8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0;10.3;12.0;12.1+PTX",
}


class _Arch(NamedTuple):
    major: int
    minor: int
    suffix: str
    with_ptx: bool

    def flag(self, kind: str) -> str:
        number = f"{self.major}{self.minor}{self.suffix}"
        return f"-gencode=arch=compute_{number},code={kind}_{number}"


def arch_flags(device_arch: str | None, arch_list: str, cuda_cflags: Sequence[str]) -> list[str]:
    """nvcc's flags for the code that the GPU would pick out of what torch would have built."""
    # As torch does, take any mention of "arch" to mean that the caller has chosen.
    if any("arch" in flag for flag in cuda_cflags):
        return []
    (device,) = _parse(device_arch or DEFAULT_ARCH)
    older = [arch for arch in _parse(arch_list) if arch[:2] == device[:2] or _is_portable(arch, device)]
    if same_family := [arch for arch in older if arch.major == device.major]:
        return [max(same_family).flag("sm")]
    if compiled_on_load := [arch for arch in older if arch.with_ptx]:
        return [max(compiled_on_load).flag("compute")]
    return [device.flag("compute"), device.flag("sm")]


def _is_portable(arch: _Arch, device: _Arch) -> bool:
    return not arch.suffix and arch[:2] < device[:2]


def _parse(text: str) -> list[_Arch]:
    for family, members in _FAMILIES.items():
        text = text.replace(family, members)
    found = re.findall(r"(\d{1,2})\.(\d)(a?)(\+PTX)?", text)
    return [_Arch(int(major), int(minor), suffix, bool(ptx)) for major, minor, suffix, ptx in found]
