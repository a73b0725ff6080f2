"""What one observed call has run."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

import torch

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


def is_own_file(path: str, scratch: str) -> bool:
    """The candidate's files and builds lie in its scratch folder, and so does torch.compile's code."""
    generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    return path.startswith(scratch) and not (generated and path.startswith(generated))
