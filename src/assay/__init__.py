"""Assay judges compute kernels: is it right, and how much faster is it?"""

import importlib
from typing import TYPE_CHECKING

from assay.errors import AssayError, UsageError

if TYPE_CHECKING:
    from assay.baselines.api import BaselineSummary, baseline
    from assay.batch.api import run
    from assay.batch.summary import RunSummary
    from assay.bisection.api import bisect
    from assay.bisection.report import Bisection
    from assay.formats.cfunction.library import library
    from assay.judging.api import judge
    from assay.mutation.api import audit
    from assay.mutation.summary import Audit
    from assay.profiling.api import profile
    from assay.profiling.record import Profile
    from assay.reporting.api import report
    from assay.reporting.scores import Report
    from assay.sealing.api import Sealed, seal
    from assay.service.api import serve
    from assay.training.client import Client
    from assay.training.feedback import feedback
    from assay.training.judge import Judge
    from assay.training.rewards import Reward
    from assay.verdict import Speedup, Status, Verdict

__all__ = [
    "AssayError",
    "Audit",
    "BaselineSummary",
    "Bisection",
    "Client",
    "Judge",
    "Profile",
    "Report",
    "Reward",
    "RunSummary",
    "Sealed",
    "Speedup",
    "Status",
    "UsageError",
    "Verdict",
    "audit",
    "baseline",
    "bisect",
    "feedback",
    "judge",
    "library",
    "profile",
    "report",
    "run",
    "seal",
    "serve",
]

# Imported on first use, so that `assay --help` and the sandbox's server start at once.
_HOMES = {
    "judge": "assay.judging.api",
    "run": "assay.batch.api",
    "RunSummary": "assay.batch.summary",
    "report": "assay.reporting.api",
    "Report": "assay.reporting.scores",
    "audit": "assay.mutation.api",
    "Audit": "assay.mutation.summary",
    "profile": "assay.profiling.api",
    "Profile": "assay.profiling.record",
    **dict.fromkeys(("seal", "Sealed"), "assay.sealing.api"),
    "Judge": "assay.training.judge",
    "Client": "assay.training.client",
    **dict.fromkeys(("baseline", "BaselineSummary"), "assay.baselines.api"),
    "bisect": "assay.bisection.api",
    "Bisection": "assay.bisection.report",
    "library": "assay.formats.cfunction.library",
    "serve": "assay.service.api",
    "Reward": "assay.training.rewards",
    "feedback": "assay.training.feedback",
    **dict.fromkeys(("Speedup", "Status", "Verdict"), "assay.verdict"),
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'assay' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
