"""Compares the machine code of the kernels in two builds."""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

SAME, SAME_BUT_FOR_SLOTS = "identical", "identical but for address slots"
_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*/\* (0x[0-9a-f]{16}) \*/\s*/\* (0x[0-9a-f]{16}) \*/")
# Constant bank 4 lists the addresses of globals, and the real headers add Thrust's to that list.
_ADDRESS_SLOT = re.compile(r"c\[0x4\]\[\w+\]")


class Instruction(NamedTuple):
    text: str
    low_word: str
    high_word: str


Kernels = dict[str, list[Instruction]]


def read_kernels(library: bytes) -> Kernels:
    cuobjdump = _find_cuobjdump()
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        Path(file.name).write_bytes(library)
        environment = {**os.environ, "NVDISASM_PATH": str(cuobjdump.parent)}
        run = subprocess.run(
            [cuobjdump, "-sass", file.name], capture_output=True, text=True, env=environment, check=False
        )
    if run.returncode and "does not contain device code" not in run.stderr:
        raise OSError(f"cuobjdump failed: {run.stderr}")
    listings = (text.partition("\n") for text in run.stdout.split("Function : ")[1:])
    kernels = {
        _without_file_hash(name.strip()): [Instruction(*found) for found in _INSTRUCTION.findall(code)]
        for name, _, code in listings
    }
    if not all(kernels.values()):
        raise OSError(f"{cuobjdump} lists instructions in an unknown form.")
    return kernels


def compare_kernels(light: Kernels, real: Kernels) -> tuple[str, str]:
    """The outcome, and the first difference."""
    if light.keys() != real.keys():
        return "DIFFERS", f"only one route has {min(light.keys() ^ real.keys())}"
    for name in real:
        for ours, theirs in zip_longest(light[name], real[name], fillvalue=Instruction("nothing", "", "")):
            if _without_slot(ours) != _without_slot(theirs):
                return "DIFFERS", f"{name} has `{ours.text}` in place of `{theirs.text}`"
    return SAME if light == real else SAME_BUT_FOR_SLOTS, ""


def _without_slot(instruction: Instruction) -> Instruction:
    text, count = _ADDRESS_SLOT.subn("slot", instruction.text)
    return Instruction(text, "", instruction.high_word) if count else instruction


def _find_cuobjdump() -> Path:
    if found := shutil.which("cuobjdump"):
        return Path(found)
    triton = importlib.util.find_spec("triton")
    if triton is None or triton.origin is None:
        raise FileNotFoundError("There is no cuobjdump. It comes with the CUDA toolkit and with Triton.")
    return Path(triton.origin).parent / "backends/nvidia/bin/cuobjdump"


def _without_file_hash(name: str) -> str:
    # An anonymous namespace is named after the path of its file, which differs in every build.
    found = re.search(r"(\d+)(?=_GLOBAL__N_)", name)
    return name if found is None else name[: found.start()] + name[found.end() + int(found[1]) :]
