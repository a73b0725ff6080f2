"""What one observed call has run."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import torch

from assay.sandbox.mounts import toolchain_paths
from assay.verdict import Launches


@dataclass
class Trace:
    """It is filled when the observed block ends."""

    times_ns: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """By the kernel's name, and by whether it is the candidate's own."""
    launches: dict[tuple[str, bool], Launches] = field(default_factory=dict)
    """By the same keys, for a GPU's kernels."""
    out_of_reach: bool = False
    """Own code has run, or may have, that cannot be disabled where it was called."""
    only_wraps: bool = False
    """The disabled functions wrote to no tensor themselves."""


class KernelObserver(Protocol):
    def timing(self, *, in_full: bool) -> AbstractContextManager[Trace]:
        """Without `in_full`, the libraries' kernels may be left out if there is no other."""

    def disabling(self, tensors: Iterable[torch.Tensor]) -> AbstractContextManager[Trace]:
        """`tensors` are the inputs and the weights."""


class OwnFiles:
    """The candidate's files and builds lie in its scratch folder, or are shown to it from elsewhere."""

    def __init__(self, scratch: Path, shown: Sequence[str]) -> None:
        self._scratch = f"{scratch.resolve()}/"
        self._shown = tuple(f"{os.path.realpath(path)}/" for path in shown)
        # A folder that is shown may hold the environment, and torch with it.
        self._installed = tuple(f"{path}/" for path in toolchain_paths()) if shown else ()
        self._real_path = functools.cache(os.path.realpath)

    def holds(self, path: str) -> bool:
        real = f"{self._real_path(path)}/" if path.startswith("/") else ""
        is_shown = real.startswith(self._shown) and not real.startswith(self._installed)
        return is_shown or real.startswith(self._scratch)

    def is_written_by_candidate(self, path: str) -> bool:
        """torch.compile's code lies in the scratch folder too."""
        generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
        return self.holds(path) and not (generated and path.startswith(generated))
