"""Estimates a trace's cycles with llvm-mca, which models no caches, branch misses or store forwarding."""

import hashlib
import itertools
import math
import random
import re
from collections.abc import Mapping, Sequence

import numpy

from assay.errors import MachineError
from assay.problem import Record
from assay.targets.aarch64.cores import Core
from assay.targets.aarch64.execution import Words
from assay.targets.aarch64.instructions import Disassembler
from assay.targets.aarch64.tools import Tools

WHOLE = 50_000
"""The most instructions that are modelled in full. A longer trace is sampled in windows."""
WINDOWS = 8
_WINDOW, _WARM_UP = 2_500, 500
_LEAST_MARGIN = 0.025
_STANDARD_ERRORS = 2.4  # Student's t for eight windows
_MOST_WINDOWS = 128
_MOST_SKEW, _MOST_UNSEEN = 0.02, 0.005
_SLOW, _SLOW_WEIGHT = ("div", "sqrt"), 16
# llvm-mca gives every call a latency of 100 for the code that it cannot see. A trace holds that code.
_CALL = re.compile(r"^bl(r?)\b")


class Unpriced(Exception):
    """The model has no cost for an instruction."""


class Cost(Record):
    instructions: int
    cycles: float
    doubt: float = 0.0
    """Half the width of the 95% interval, as a share. Zero where the whole trace was modelled."""


def digest(trace: Words) -> str:
    return hashlib.sha256(trace.tobytes()).hexdigest()[:32]


def stand_in(tools: Tools, cpu: str) -> str:
    """The core whose model this llvm-mca uses in place of `cpu`'s, if any. Raises MachineError."""
    command = [tools.mca, "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=1", "one.s"]
    result = tools.run(command, files={"one.s": "add x0, x0, x0\n"})
    if not (result.ok and (unit := re.search(r"^\[0\S*\s+- (\w+?)Unit", result.log, re.MULTILINE))):
        raise MachineError(f"{tools.mca} has no model of {cpu}. Install llvm-22.")
    return "" if cpu.endswith(unit[1].lower()) else unit[1]


class Model:
    def __init__(self, tools: Tools, core: Core) -> None:
        self.disassembler = Disassembler(tools, core)
        self.known: dict[str, Cost] = {}
        """By a trace's digest. Equal traces get equal costs, also where they are sampled."""
        self._tools = tools
        self._core = core

    def costs(self, traces: Sequence[Words], seed: int, *, effort: int = 1) -> list[Cost]:
        """`seed` places the windows. `effort` multiplies their number, and the length that is taken whole."""
        digests = list(map(digest, traces))
        new = {
            name: trace
            for name, trace in zip(digests, traces, strict=True)
            if name not in self.known or (effort > 1 and self.known[name].doubt)
        }
        decoded = self.disassembler.texts(
            word for each in new.values() for word in numpy.unique(each).tolist()
        )
        texts = {word: _CALL.sub(r"b\1", text or "udf #0") for word, text in decoded.items()}
        plans = {name: _windows(each, texts, random.Random(seed), effort) for name, each in new.items()}
        regions = [region for name, trace in new.items() for region in _regions(trace, plans[name])]
        cycles = iter(self._simulate(regions, texts))
        for name, trace in new.items():
            own = list(itertools.islice(cycles, 2 * len(plans[name]) or 1))
            whole = Cost(instructions=len(trace), cycles=own[0])
            self.known[name] = _estimate(len(trace), own) if plans[name] else whole
        return [self.known[name] for name in digests]

    def _simulate(self, regions: Sequence[Words], texts: Mapping[int, str]) -> list[int]:
        if not regions:
            return []
        bodies = ("\n".join(map(texts.__getitem__, region.tolist())) for region in regions)
        # Version 14 overlooks a marker that follows `//`.
        listing = "".join(f"# LLVM-MCA-BEGIN\n{body}\n# LLVM-MCA-END\n" for body in bodies)
        flags = "-mtriple=aarch64", f"-mcpu={self._core.name}", "-iterations=1", "-all-views=false"
        command = [self._tools.mca, *flags, "-summary-view", "trace.s", "-o", "report"]
        result = self._tools.run(command, files={"trace.s": listing}, outputs=["report"])
        if refused := re.search(r"error: .*\n(?:note: instruction:)?(.*)", result.log):
            raise Unpriced(" ".join(refused[1].split()))
        cycles = re.findall(rb"Total Cycles: +(\d+)", result.outputs.get("report", b""))
        if not result.ok or len(cycles) != len(regions):
            raise MachineError(f"llvm-mca failed: {result.log.strip()[-300:]}")
        return list(map(int, cycles))


def _windows(trace: Words, texts: Mapping[int, str], rng: random.Random, effort: int) -> list[int]:
    """The windows' starts: one at random in each equal part. Empty if the trace is modelled in full.

    Their number doubles until they match the trace's instruction mix, so that no costly part is missed.
    """
    if len(trace) <= WHOLE * effort:
        return []
    words, positions, counts = numpy.unique(trace, return_inverse=True, return_counts=True)
    mnemonics = [texts[word].split()[0] for word in words.tolist()]
    kinds = numpy.unique(mnemonics, return_inverse=True)[1]
    weights = numpy.array([_SLOW_WEIGHT if any(part in name for part in _SLOW) else 1 for name in mnemonics])
    shares = counts * weights / (counts @ weights)
    count = WINDOWS * effort
    while count * (_WINDOW + 2 * _WARM_UP) < len(trace):
        stride = (len(trace) - _WARM_UP) // count
        starts = [_WARM_UP + number * stride + rng.randrange(stride - _WINDOW) for number in range(count)]
        sampled = numpy.concatenate([positions[start : start + _WINDOW] for start in starts])
        seen = numpy.bincount(sampled, minlength=len(words)) * weights
        skew = abs(numpy.bincount(kinds, seen / seen.sum() - shares)).sum() / 2
        if (skew <= _MOST_SKEW and shares[seen == 0].sum() <= _MOST_UNSEEN) or count >= _MOST_WINDOWS:
            return starts
        count *= 2
    return []


def _regions(trace: Words, starts: Sequence[int]) -> list[Words]:
    """Two regions for each window: its warm-up alone, and both. The difference is the window's cost."""
    return [trace[start - _WARM_UP : end] for start in starts for end in (start, start + _WINDOW)] or [trace]


def _estimate(instructions: int, cycles: Sequence[int]) -> Cost:
    rates = (numpy.array(cycles[1::2]) - cycles[::2]) / _WINDOW
    error = math.sqrt(numpy.square(numpy.diff(rates)).mean() / 2 / len(rates)) / rates.mean()
    margin = min(max(_LEAST_MARGIN, _STANDARD_ERRORS * error), 0.9)
    return Cost(instructions=instructions, cycles=round(rates.mean() * instructions), doubt=round(margin, 4))
