"""Makes Triton compile each kernel that is launched, and run none, in a process that has no GPU."""

import functools
from contextlib import suppress
from typing import Any


def start(capability: int) -> None:
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia import driver as nvidia
    from triton.runtime import Autotuner, JITFunction, driver

    class NoDevice(nvidia.CudaDriver):  # type: ignore[misc]
        def __init__(self) -> None:
            pass

        def get_current_target(self) -> Any:
            return GPUTarget("cuda", capability, 32)

        def get_current_device(self) -> int:
            return 0

        def get_current_stream(self, device: int) -> int:
            return 0

    run = JITFunction.run

    @functools.cache
    def build_launcher(kernel: Any) -> None:
        with suppress(Exception):  # they are built by then, and may not load without the driver
            nvidia.CudaUtils()
        with suppress(Exception):
            nvidia.CudaLauncher(kernel.src, kernel.metadata)

    def compile_only(function: Any, *args: Any, warmup: bool, **kwargs: Any) -> Any:
        kernel = run(function, *args, warmup=True, **kwargs)
        if not warmup:
            build_launcher(kernel.result() if hasattr(kernel, "result") else kernel)
        return kernel

    driver.set_active(NoDevice())
    JITFunction.run = compile_only
    Autotuner._bench = lambda *_, **__: [0.0] * 3  # the search has compiled them all by then
