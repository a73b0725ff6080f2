"""Draws a roofline, as text and as SVG. Both axes are logarithmic."""

import math
from dataclasses import dataclass

from assay.profiling.record import Roofline
from assay.templates import template
from assay.text import one_line

_COLUMNS, _ROWS = 60, 11
_LEFT, _TOP, _RIGHT, _BOTTOM = 110, 40, 690, 380  # the plot area in roofline.svg


@dataclass(frozen=True)
class _Chart:
    """Coordinates are log10 of FLOP per byte (x) and of FLOP per second (y)."""

    point: tuple[float, float]
    ridge: tuple[float, float]
    x_ticks: range
    y_ticks: range

    @classmethod
    def of(cls, roofline: Roofline) -> "_Chart":
        intensity = max(roofline.flops / roofline.bytes, 0.01)  # a plain copy still has a place
        point = math.log10(intensity), math.log10(intensity * roofline.bytes_per_s)
        peak = roofline.peak_flops_per_s
        ridge = math.log10(peak / roofline.peak_bytes_per_s), math.log10(peak)
        x_ticks = range(
            math.floor(min(point[0], ridge[0]) - 0.5), math.ceil(max(point[0], ridge[0]) + 0.5) + 1
        )
        lowest = min(point[1], ridge[1] + x_ticks[0] - ridge[0])
        return cls(point, ridge, x_ticks, range(math.floor(lowest), math.floor(max(point[1], ridge[1])) + 2))

    def roof(self, x: float) -> float:
        return self.ridge[1] + min(0.0, x - self.ridge[0])

    def shares(self, x: float, y: float) -> tuple[float, float]:
        """A point's distance from the left and from the top, as shares of the chart."""
        return (x - self.x_ticks[0]) / (len(self.x_ticks) - 1), (self.y_ticks[-1] - y) / (
            len(self.y_ticks) - 1
        )


def with_prefix(value: float, unit: str) -> str:
    power = min(max(int(math.log10(value) // 3), 0), 5) if value else 0
    return f"{value / 1000**power:.4g} {' kMGTP'[power].strip()}{unit}" if value else f"0 {unit}"


def headline(roofline: Roofline) -> str:
    if roofline.uncounted:
        missing = one_line(", ".join(roofline.uncounted))
        return (
            f"At {roofline.share_of_roof:.0%} of its roof or more. Operations are not counted for {missing}."
        )
    bound = "memory" if roofline.is_memory_bound else "arithmetic"
    return f"Bound by {bound}, and at {roofline.share_of_roof:.0%} of that roof."


def as_text(roofline: Roofline) -> str:
    chart = _Chart.of(roofline)
    grid = [[" "] * (_COLUMNS + 1) for _ in range(_ROWS + 1)]

    def cell(x: float, y: float) -> tuple[int, int]:
        right, down = chart.shares(x, y)
        return round(down * _ROWS), round(right * _COLUMNS)

    steps = (
        chart.x_ticks[0] + column / _COLUMNS * (len(chart.x_ticks) - 1) for column in range(_COLUMNS + 1)
    )
    for (row, column), mark in (*((cell(x, chart.roof(x)), ".") for x in steps), (cell(*chart.point), "X")):
        grid[row][column] = mark
    labels = {cell(0, y)[0]: with_prefix(10.0**y, "FLOP/s") for y in chart.y_ticks}
    ticks = ""
    for x in chart.x_ticks:
        ticks = f"{ticks.ljust(cell(x, 0)[1])}{10.0**x:g} "
    rows = (f"{labels.get(number, ''):>12} |{''.join(row).rstrip()}" for number, row in enumerate(grid))
    return "\n".join([*rows, f"{'':12} +{'-' * (_COLUMNS + 1)}", f"{'FLOP a byte':>12}  {ticks.rstrip()}"])


def as_svg(roofline: Roofline, name: str = "the candidate", *, is_wrong: bool = False) -> str:
    chart = _Chart.of(roofline)

    def place(x: float, y: float) -> tuple[int, int]:
        right, down = chart.shares(x, y)
        return round(_LEFT + right * (_RIGHT - _LEFT)), round(_TOP + down * (_BOTTOM - _TOP))

    corners = chart.x_ticks[0], chart.ridge[0], chart.x_ticks[-1]
    return template(__package__, "roofline.svg", {"with_prefix": with_prefix}).render(
        roofline=roofline,
        name=one_line(name) + " (wrong answer)" * is_wrong,
        headline=headline(roofline),
        plot={"left": _LEFT, "top": _TOP, "right": _RIGHT, "bottom": _BOTTOM},
        x_ticks=[(place(x, 0)[0], 10.0**x) for x in chart.x_ticks],
        y_ticks=[(place(0, y)[1], 10.0**y) for y in chart.y_ticks],
        roof=[place(x, chart.roof(x)) for x in corners],
        point=place(*chart.point),
    )
