"""Turns assembly or C into an image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from assay.errors import MachineError
from assay.sandbox.commands import CommandResult
from assay.targets.aarch64.cores import Core
from assay.targets.aarch64.image import BASE, PAGE, Image, Unloadable
from assay.targets.aarch64.tools import ADVICE, LIMIT_S, TRIPLE, Tools
from assay.text import shortened

Compiler = Literal["gcc", "clang"]

_OBJECT, _PROGRAM, _LISTING = "program.o", "program", "listing.s"
_END = "\n.text\n.balign 4\n.inst 0\n"  # or a missing `ret` would run on into the C library
_PREPROCESSED = re.compile(r"^[ \t]*#[ \t]*(?:include|define|if|ifdef|ifndef)\b", re.MULTILINE)
# glibc picks versions of these through ifuncs at start-up, which a kernel's image does not run.
_IFUNC_TARGETS = {
    **{name: f"__{name}_generic" for name in ("memcpy", "memmove", "memset", "memchr")},
    "strlen": "__strlen_asimd",
}


class BuildFailed(Exception):
    def __init__(self, reason: str, log: str = "", *, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.log = log
        self.timed_out = timed_out


@dataclass(frozen=True)
class CrossCompiler:
    tools: Tools
    core: Core
    gcc_cpu: str
    libraries: tuple[str, ...]

    @classmethod
    def set_up(cls, tools: Tools, core: Core) -> "CrossCompiler":
        """Finds gcc's name for the core, and the static libraries. Raises MachineError."""
        tries = (
            name for name in core.gcc_names if tools.run([tools.gcc, f"-mcpu={name}", "-xc", "-E", "-"]).ok
        )
        if (gcc_cpu := next(tries, None)) is None:
            raise MachineError(f"{tools.gcc} does not know the {core.title}. Choose another with --cpu.")
        asked = ([tools.gcc, f"-print-file-name=lib{name}.a"] for name in ("m", "c", "gcc"))
        libraries = tuple(tools.run(*asked).log.splitlines())
        if not all(path.startswith("/") for path in libraries):
            raise MachineError(f"The aarch64 target needs the C library for AArch64. {ADVICE}")
        return cls(tools, core, gcc_cpu, libraries)

    def listing(
        self, text: str, compiler: Compiler, flags: Sequence[str], files: Mapping[str, str] | None = None
    ) -> str:
        """The assembly for a C source. Raises BuildFailed."""
        driver = self._gcc if compiler == "gcc" else [*self._clang, "-fno-addrsig"]
        # Distributions differ in the hardening that is on by default.
        plain = ["-fno-pie", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-mbranch-protection=none"]
        command = [*driver, *plain, *flags, "-S", "kernel.c", "-o", _LISTING]
        result = self.tools.run(command, files={**(files or {}), "kernel.c": text}, outputs=[_LISTING])
        return _output(result, _LISTING).decode(errors="replace")

    def image(self, assembly: str, entry: str, files: Mapping[str, str] | None = None) -> Image:
        """Assembles and links. Tries gcc and then clang, whose syntax differs. Raises BuildFailed."""
        name = "kernel.S" if _PREPROCESSED.search(assembly) else "kernel.s"
        sources = {**(files or {}), name: assembly + _END}
        for assemble in (self._gcc, self._clang):
            command = [*assemble, "-c", name, "-o", _OBJECT]
            result = self.tools.run(command, self._link, files=sources, outputs=[_PROGRAM])
            if result.ok or result.timed_out:
                break
        try:
            return Image.of(_output(result, _PROGRAM), entry)
        except Unloadable as error:
            raise BuildFailed(str(error)) from None

    @property
    def _gcc(self) -> list[str]:
        return [self.tools.gcc, f"-mcpu={self.gcc_cpu}"]

    @property
    def _clang(self) -> list[str]:
        return [self.tools.clang, f"--target={TRIPLE}", f"-mcpu={self.core.name}"]

    @property
    def _link(self) -> list[str]:
        return [
            *(self.tools.linker, "-static", "--entry=0", f"-Ttext-segment={BASE:#x}"),
            *("-z", "separate-code", "-z", f"max-page-size={PAGE}", "-z", "noexecstack", "-z", "norelro"),
            *(f"--wrap={name}" for name in _IFUNC_TARGETS),
            *(f"--defsym=__wrap_{name}={version}" for name, version in _IFUNC_TARGETS.items()),
            *(_OBJECT, "--start-group", *self.libraries, "--end-group", "-o", _PROGRAM),
        ]


def _output(result: CommandResult, name: str) -> bytes:
    if result.timed_out:
        raise BuildFailed(f"Its build took more than {LIMIT_S:g} s.", result.log, timed_out=True)
    if not result.ok or name not in result.outputs:
        lines = result.log.strip().splitlines() or ["The compiler failed without a message."]
        errors = (line for line in lines if re.search("error:|undefined reference", line, re.I))
        raise BuildFailed(shortened(next(errors, lines[0]), 400), result.log)
    return result.outputs[name]
