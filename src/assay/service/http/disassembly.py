"""A CUDA source's PTX and SASS, from compilers in a sandbox."""

import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from assay.building.architectures import DEFAULT_ARCH
from assay.building.toolchain import Toolchain
from assay.context import RunContext
from assay.errors import MachineError
from assay.judging.coordinator.build_service import pause_compilers_while_timing
from assay.judging.coordinator.under_tool import cuda_tool
from assay.sandbox.commands import run_commands
from assay.text import shortened

_TIMEOUT_S = 60.0
_MOST_CHARACTERS = 1 << 20
_COMPILERS = ThreadPoolExecutor(2, thread_name_prefix="assay-disassembly")


@dataclass(frozen=True)
class Disassembly:
    ptx: str = ""
    sass: str = ""
    unavailable_reason: str = ""
    does_not_compile: bool = False


async def disassemble(text: str, architecture: str | None) -> Disassembly:
    """`architecture` is such as "9.0a"."""
    try:
        return await asyncio.wrap_future(_COMPILERS.submit(_disassemble, text, architecture or DEFAULT_ARCH))
    except (MachineError, OSError) as error:
        return Disassembly(unavailable_reason=str(error))


@functools.lru_cache(maxsize=32)  # a site asks twice for each solution
def _disassemble(text: str, architecture: str) -> Disassembly:
    toolchain, cuobjdump = Toolchain.discover(), cuda_tool("cuobjdump")
    if toolchain.nvcc is None:
        return Disassembly(unavailable_reason="PTX and SASS need nvcc, of the CUDA toolkit.")
    flags = ["-std=c++20", "-O2", f"-arch=sm_{architecture.replace('.', '')}", "-cubin", "--keep"]
    stages = [[[str(toolchain.nvcc), *flags, "solution.cu"]]]
    if cuobjdump:
        stages.append([["/bin/sh", "-c", '"$0" -sass solution.cubin > solution.sass', cuobjdump]])
    with pause_compilers_while_timing(RunContext()):
        result = run_commands(
            stages,
            files={"solution.cu": text.encode()},
            outputs=["solution.ptx", "solution.sass"],
            readable=toolchain.readable(),
            env=toolchain.environment(),
            timeout_s=_TIMEOUT_S,
        )
    if result.timed_out:
        return Disassembly(unavailable_reason=f"PTX and SASS took more than {_TIMEOUT_S:g} s.")
    if "solution.sass" not in result.outputs and not result.ok:
        return Disassembly(does_not_compile=True)
    if not (cuobjdump and result.ok):
        return Disassembly(unavailable_reason="SASS needs cuobjdump and nvdisasm, of the CUDA toolkit.")
    ptx, sass = (
        result.outputs.get(f"solution.{kind}", b"").decode(errors="replace") for kind in ("ptx", "sass")
    )
    return Disassembly(shortened(ptx, _MOST_CHARACTERS), shortened(sass, _MOST_CHARACTERS))
