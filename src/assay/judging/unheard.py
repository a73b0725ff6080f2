"""The verdict on a candidate that cannot even be read."""

import hashlib
from collections.abc import Mapping

from assay.judging.settings import Settings
from assay.verdict import Status, Verdict


def refused_unread(candidate: str, reason: str, settings: Settings, hashes: Mapping[str, str]) -> Verdict:
    """A model's output must not be able to stop the loop that trains it."""
    return Verdict(
        status=Status.COMPILE_ERROR,
        reason=reason,
        target=settings.target,
        rules=settings.rules,
        seed=None,
        hashes={**hashes, "candidate": hashlib.sha256(candidate.encode(errors="replace")).hexdigest()},
    )
