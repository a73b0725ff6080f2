"""A profile for people."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from assay.cli.display.terminal import stdout_console
from assay.profiling import roofline
from assay.profiling.counters import METRICS
from assay.profiling.record import Counters, Launch, Profile, Roofline
from assay.profiling.roofline import with_prefix
from assay.text import duration, one_line, printable
from assay.timing.wording import kernel_name
from assay.verdict import Status

_MOST_KERNELS, _MOST_COUNTED = 15, 4
_NAME_WIDTH = 40


def show_profile(profile: Profile, name: str, *, with_listings: bool = False) -> None:
    console = stdout_console()
    place = f"  workload {profile.workload}, on {profile.machine.get('device')}" if profile.workload else ""
    console.print(Text.assemble((printable(name), "bold"), (printable(place), "dim")))
    for part in _parts(profile):
        console.print(Padding(part, (1, 0, 0, 2), expand=False))
    for listing in (profile.ptx, profile.sass) if with_listings else ():
        if listing:
            console.print(Text(f"\n{printable(listing)}"), soft_wrap=True)


def _parts(profile: Profile) -> Iterator[RenderableType]:
    if profile.status is not Status.ACCEPTED:
        yield Text(printable(f"{profile.status.replace('_', ' ').upper()}: {profile.reason}"), style="red")
        if profile.detail:
            yield Text(printable(profile.detail[-4000:]))
    if profile.kernels:
        yield _kernels(profile.kernels, profile.time_ns)
    if profile.roofline:
        yield Text(f"{duration(profile.time_ns)} a call. {roofline.headline(profile.roofline)}", style="bold")
        yield _rates(profile.roofline)
        yield Text(roofline.as_text(profile.roofline), no_wrap=True)
    if profile.counters:
        yield _counters(profile.counters)
    for warning in profile.warnings:
        yield Text(printable(warning.message), style="yellow")


def _table(first: str, titles: Sequence[str]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(first, no_wrap=True, max_width=_NAME_WIDTH)
    for title in titles:
        table.add_column(Text(title), justify="right", overflow="fold")
    return table


def _kernels(kernels: Sequence[Launch], total_ns: float) -> Table:
    on_gpu = any(kernel.grid for kernel in kernels)
    resources = ("launches", "threads", "registers", "spills", "shared", "occupancy") if on_gpu else ()
    table = _table("kernel" if on_gpu else "operator", ("time", "share", *resources))
    for each in kernels[:_MOST_KERNELS]:
        cells = [kernel_name(each.id), duration(each.time_ns), f"{each.time_ns / (total_ns or 1):.0%}"]
        if each.occupancy is not None:
            cells += [
                *(str(each.count), "x".join(str(size) for size in each.block if size > 1) or "1"),
                *(str(each.registers), "" if each.spill_bytes is None else f"{each.spill_bytes} B"),
                f"{each.shared_bytes} B",
                f"{each.occupancy:.0%}" + (f" ({one_line(each.limited_by)})" if each.limited_by else ""),
            ]
        table.add_row(*map(Text, cells))
    if kernels[_MOST_KERNELS:]:
        table.add_row(f"{len(kernels) - _MOST_KERNELS} more with --json")
    return table


def _rates(found: Roofline) -> Table:
    table = _table("", ("a call", "achieved", "measured peak", "share"))
    for label, unit, amount, rate, peak in (
        ("traffic", "B", found.bytes, found.bytes_per_s, found.peak_bytes_per_s),
        (
            f"{one_line(found.peak_dtype)} work",
            "FLOP",
            found.flops,
            found.flops_per_s,
            found.peak_flops_per_s,
        ),
    ):
        rates = (with_prefix(each, f"{unit}/s") for each in (rate, peak))
        table.add_row(Text(label), with_prefix(amount, unit), *rates, f"{rate / peak:.0%}")
    return table


def _counters(launches: Sequence[Counters]) -> Table:
    longest = sorted(launches, key=lambda each: -each.values.get(next(iter(METRICS)), 0))[:_MOST_COUNTED]
    table = _table("Nsight Compute", [kernel_name(each.kernel)[:20] for each in longest])
    for metric, label in METRICS.items():
        values = (each.values.get(metric) for each in longest)
        table.add_row(
            label, *("" if value is None else f"{value:,.{1 if value < 1000 else 0}f}" for value in values)
        )
    return table
