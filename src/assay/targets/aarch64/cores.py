"""The processors that can be modelled."""

from dataclasses import dataclass

from assay.errors import UsageError

DEFAULT_CORE = "neoverse-v2"


@dataclass(frozen=True)
class Core:
    name: str
    """As LLVM knows it."""
    gcc_names: tuple[str, ...]
    """The first that gcc knows is used."""
    sve_bytes: int = 0

    @property
    def title(self) -> str:
        return self.name.replace("-", " ").title()

    @property
    def for_qemu(self) -> str:
        """`max` has more instructions than any core. The disassembler finds those that this one lacks."""
        return f"max,sve-default-vector-length={self.sve_bytes or 16}"


CORES = {
    core.name: core
    for core in (
        Core("neoverse-n1", ("neoverse-n1",)),
        Core("neoverse-n2", ("neoverse-n2",), 16),
        Core("neoverse-v1", ("neoverse-v1",), 32),
        Core("neoverse-v2", ("neoverse-v2", "demeter", "neoverse-n2"), 16),
    )
}


def core_named(name: str | None) -> Core:
    """Also takes "N1" and "Neoverse N1"."""
    short = str(DEFAULT_CORE if name is None else name).lower().removeprefix("neoverse").lstrip(" -_")
    if core := CORES.get(f"neoverse-{short}"):
        return core
    raise UsageError(f"cpu must be one of {', '.join(CORES)}, not {name!r:.80}.")
