"""Text for people. What a candidate wrote may hold terminal controls, and be of any length."""

import re
from collections.abc import Sequence

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def encodable(text: str) -> str:
    """A file name that is not UTF-8 holds surrogates, which JSON cannot."""
    return text.encode(errors="replace").decode()


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def shortened(text: str, limit: int) -> str:
    """Keeps both ends: a compiler's first error comes first, and a traceback's last."""
    gap = " [...] "
    if len(text) <= limit:
        return text
    half = max(0, limit - len(gap)) // 2
    return (text[:half] + gap + text[len(text) - half :])[:limit]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(nanoseconds: float) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((1e9, "s"), (1e6, "ms")) if nanoseconds >= size), (1e3, "µs")
    )
    value = nanoseconds / size
    return f"{value:.{max(0, 3 - len(str(int(value))))}f} {unit}"


def listed(names: Sequence[str]) -> str:
    """The first few."""
    return ", ".join(name[:60] for name in names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
