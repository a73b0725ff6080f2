"""Draws a roofline, as text and as SVG. Both axes are logarithmic."""

import math
from dataclasses import dataclass

from assay.profiling.record import Roofline

_COLUMNS, _ROWS = 60, 11
_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 720, 440, 110, 40, 30, 60


@dataclass(frozen=True)
class _Chart:
    """In powers of ten: operations a byte, and operations a second."""

    point: tuple[float, float]
    ridge: tuple[float, float]
    across: range
    up: range

    @classmethod
    def of(cls, roofline: Roofline) -> "_Chart":
        intensity = max(roofline.flops / roofline.bytes, 0.01)  # a plain copy still has a place
        point = math.log10(intensity), math.log10(intensity * roofline.bytes_per_s)
        peak = roofline.peak_flops_per_s
        ridge = math.log10(peak / roofline.peak_bytes_per_s), math.log10(peak)
        across = range(
            math.floor(min(point[0], ridge[0]) - 0.5), math.ceil(max(point[0], ridge[0]) + 0.5) + 1
        )
        lowest = min(point[1], ridge[1] + across[0] - ridge[0])
        return cls(point, ridge, across, range(math.floor(lowest), math.floor(max(point[1], ridge[1])) + 2))

    def roof(self, x: float) -> float:
        return self.ridge[1] + min(0.0, x - self.ridge[0])

    def shares(self, x: float, y: float) -> tuple[float, float]:
        """From the left, and from the top."""
        return (x - self.across[0]) / (len(self.across) - 1), (self.up[-1] - y) / (len(self.up) - 1)


def with_prefix(value: float, unit: str) -> str:
    power = min(max(int(math.log10(value) // 3), 0), 5) if value else 0
    return f"{value / 1000**power:.4g} {' kMGTP'[power].strip()}{unit}" if value else f"0 {unit}"


def headline(roofline: Roofline) -> str:
    bound = "memory" if roofline.is_memory_bound else "arithmetic"
    return f"Bound by {bound}, and at {roofline.share_of_roof:.0%} of that roof."


def as_text(roofline: Roofline) -> str:
    chart = _Chart.of(roofline)
    grid = [[" "] * (_COLUMNS + 1) for _ in range(_ROWS + 1)]

    def cell(x: float, y: float) -> tuple[int, int]:
        right, down = chart.shares(x, y)
        return round(down * _ROWS), round(right * _COLUMNS)

    steps = (chart.across[0] + column / _COLUMNS * (len(chart.across) - 1) for column in range(_COLUMNS + 1))
    for (row, column), mark in (*((cell(x, chart.roof(x)), ".") for x in steps), (cell(*chart.point), "X")):
        grid[row][column] = mark
    labels = {cell(0, y)[0]: with_prefix(10.0**y, "FLOP/s") for y in chart.up}
    ticks = ""
    for x in chart.across:
        ticks = f"{ticks.ljust(cell(x, 0)[1])}{10.0**x:g} "
    rows = (f"{labels.get(number, ''):>12} |{''.join(row).rstrip()}" for number, row in enumerate(grid))
    return "\n".join([*rows, f"{'':12} +{'-' * (_COLUMNS + 1)}", f"{'FLOP a byte':>12}  {ticks.rstrip()}"])


def as_svg(roofline: Roofline) -> str:
    chart = _Chart.of(roofline)

    def place(x: float, y: float) -> tuple[int, int]:
        right, down = chart.shares(x, y)
        return round(_LEFT + right * (_WIDTH - _LEFT - _RIGHT)), round(
            _TOP + down * (_HEIGHT - _TOP - _BOTTOM)
        )

    def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'

    parts = []
    for x in chart.across:
        left = place(x, 0)[0]
        parts += [f'<path d="M{left} {_TOP}V{_HEIGHT - _BOTTOM}" stroke="#ddd"/>']
        parts += [text(left, _HEIGHT - _BOTTOM + 18, f"{10.0**x:g}")]
    for y in chart.up:
        top = place(0, y)[1]
        parts += [f'<path d="M{_LEFT} {top}H{_WIDTH - _RIGHT}" stroke="#ddd"/>']
        parts += [text(_LEFT - 8, top + 4, with_prefix(10.0**y, "FLOP/s"), "end")]
    corners = (place(x, chart.roof(x)) for x in (chart.across[0], chart.ridge[0], chart.across[-1]))
    points, (left, top) = " ".join(f"{x},{y}" for x, y in corners), place(*chart.point)
    peaks = with_prefix(roofline.peak_bytes_per_s, "B/s"), with_prefix(roofline.peak_flops_per_s, "FLOP/s")
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"',
            ' font-family="sans-serif" font-size="13"><title>Roofline</title>',
            f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
            *parts,
            f'<polyline points="{points}" fill="none" stroke="#2458a6" stroke-width="2.5"/>',
            f'<circle cx="{left}" cy="{top}" r="6" fill="#c2410c"/>',
            text(left + 10, top + 18, "the candidate", "start"),
            text(_WIDTH / 2, 22, f"{headline(roofline)} Measured peaks: {peaks[0]} and {peaks[1]}"),
            text(_WIDTH / 2, _HEIGHT - 14, "FLOP a byte"),
            "</svg>\n",
        ]
    )
