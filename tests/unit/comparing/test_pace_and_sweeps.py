import math
import random
from collections import Counter

import pytest

from assay.comparing import pace, sweeps
from assay.problem import Source
from assay.verdict import Speedup


def decided(chooser, truth, spread):
    """Runs come in pairs, and each misses the truth by the luck of its processes."""
    runs = []
    while len(runs) < pace.MOST_RUNS:
        for value in (truth * math.exp(chooser.gauss(0, spread)) for _ in range(2)):
            margin = math.exp(2 * spread)
            runs.append(Speedup(value=value, low=value / margin, high=value * margin, clock="device"))
        if (found := pace.pace(pace.combined(runs))) != "unclear":
            return found
    return "unclear"


@pytest.mark.parametrize(
    ("spread", "usual"), [(0.005, "same"), (0.02, "same"), (0.05, "unclear"), (0.3, "unclear")]
)
def test_a_copy_is_seldom_called_different(spread, usual):
    chooser = random.Random(0)
    found = Counter(decided(chooser, 1, spread) for _ in range(400))
    assert found["faster"] + found["slower"] <= 40
    assert found[usual] > 200


@pytest.mark.parametrize(("truth", "wanted"), [(1.05, "faster"), (1 / 1.05, "slower")])
def test_five_percent_show_through_two_between_processes(truth, wanted):
    chooser = random.Random(0)
    assert sum(decided(chooser, truth, 0.02) == wanted for _ in range(400)) >= 380


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.py", "N = 1\nM = N * 2", "N = 64\nM = N * 2"),
        ("a.py", "é, N = 'ü', 1  # N = 2", "é, N = 'ü', 64  # N = 2"),
        ("a.py", "N: int = 1\ndef f():\n    N = 2", "N: int = 64\ndef f():\n    N = 2"),
        ("a.py", "N = tl.constexpr(1)", "N = tl.constexpr(64)"),
        (
            "a.py",
            's = """\n#define N 1 // wide\n#define NN 1\n"""',
            's = """\n#define N 64 // wide\n#define NN 1\n"""',
        ),
        ("a.py", 's = "#define N 1\\n"', 's = "#define N 64\\n"'),
        ("a.cu", "static constexpr unsigned int N = 1u;", "static constexpr unsigned int N = 64;"),
        (
            "a.cu",
            "  const int N = 256;\n  const int N = n / 2;",
            "  const int N = 64;\n  const int N = n / 2;",
        ),
    ],
)
def test_a_sweep_changes_only_the_value(name, before, after):
    assert sweeps.applied(Source(name=name, text=before), {"N": "64"}).text == after
    beside = Source(name="main.py", text="", companions={name: before})
    assert sweeps.applied(beside, {"N": "64"}).companions == {name: after}


def test_sweeps_combine_in_order():
    found = sweeps.settings({"A": [1, 2], "B": ["x", (3, 4)]}, 1)
    assert [tuple(each.values()) for each in found] == [
        ("1", "'x'"),
        ("1", "(3, 4)"),
        ("2", "'x'"),
        ("2", "(3, 4)"),
    ]
