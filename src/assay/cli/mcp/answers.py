"""What the tools answer: a few lines, since each costs the agent's context."""

from collections.abc import Iterator, Sequence

from assay.comparing.record import ComparedCandidate, Comparison
from assay.errors import AssayError
from assay.profiling import roofline
from assay.profiling.counters import METRICS
from assay.profiling.record import Counters, Launch, Profile
from assay.text import duration, listed, one_line, printable, shortened
from assay.timing.wording import kernel_name
from assay.training.feedback import feedback
from assay.verdict import Note, Status, Verdict

_MOST_KERNELS, _MOST_COUNTED, _MOST_WARNINGS = 8, 2, 4
_LONGEST_NAME, _LONGEST_WARNING, _LONGEST_DETAIL = 80, 300, 1000


def of_verdict(verdict: Verdict) -> str:
    _check_judged(verdict)
    text = feedback(verdict)
    lines = [f"{verdict.status.value}, on {verdict.machine.get('device', verdict.target)}", text]
    lines += _warnings([each for each in verdict.warnings if each.message not in text])
    if not verdict.accepted and verdict.replay:
        lines.append(f"Replay: {verdict.replay}")
    return printable("\n".join(lines))


def of_comparison(comparison: Comparison) -> str:
    first = comparison.candidates[0]
    _check_judged(first.verdict)
    return printable(
        "\n".join(f"{each.candidate}: {_standing(each, first)}" for each in comparison.candidates)
    )


def _standing(candidate: ComparedCandidate, first: ComparedCandidate) -> str:
    if not candidate.verdict.accepted:
        return f"{candidate.status.value}. {shortened(one_line(candidate.verdict.reason), _LONGEST_WARNING)}"
    if not (ratio := candidate.over_first):
        return f"right. {candidate.note}"
    if candidate is first:
        return f"right, and {duration(max(each.time_ns for each in first.workloads))} a call at the most"
    interval = f"{ratio.value:.3g}x the first's speed ({ratio.low:.3g} to {ratio.high:.3g})"
    differing = (
        each for each in candidate.workloads if each.against_first not in ("unclear", candidate.against_first)
    )
    exceptions = listed([f"{each.against_first} on {each.id}" for each in differing])
    return f"{candidate.against_first}, at {interval}" + f", but {exceptions}" * bool(exceptions)


def of_profile(profile: Profile) -> str:
    _check_judged(profile)
    return printable("\n".join(filter(None, _profile_lines(profile))))


def _check_judged(found: Verdict | Profile) -> None:
    """An agent must not take the fault of a problem or a machine for a reason to change its kernel."""
    if found.status is Status.UNJUDGEABLE:
        cause = f"{found.reason}\n{shortened(found.detail, _LONGEST_DETAIL)}".strip()
        raise AssayError(f"unjudgeable: the problem or the machine is at fault, and not the kernel. {cause}")


def _profile_lines(profile: Profile) -> Iterator[str]:
    outcome = "right in one call" if profile.status is Status.ACCEPTED else profile.status.value
    device = profile.machine.get("device")
    yield (
        outcome + f", on {device}" * bool(device) + f", workload {profile.workload}" * bool(profile.workload)
    )
    yield profile.reason
    yield shortened(profile.detail, _LONGEST_DETAIL).strip("\n")
    if profile.roofline:
        yield f"{duration(profile.time_ns)} a call. {roofline.headline(profile.roofline)}"
    yield from (_launch(each, profile.time_ns) for each in profile.kernels[:_MOST_KERNELS])
    if rest := profile.kernels[_MOST_KERNELS:]:
        yield f"{len(rest)} more: {duration(sum(each.time_ns for each in rest))}"
    longest = sorted(profile.counters, key=lambda each: -each.values.get(next(iter(METRICS)), 0))
    yield from map(_counters, longest[:_MOST_COUNTED])
    yield from _warnings(profile.warnings)


def _launch(launch: Launch, total_ns: float) -> str:
    facts = [duration(launch.time_ns), f"{launch.time_ns / (total_ns or 1):.0%}"]
    facts += [f"{launch.count} launches"] * (launch.count > 1)
    if launch.occupancy is not None:
        facts += [f"grid {'x'.join(map(str, launch.grid))}", f"block {'x'.join(map(str, launch.block))}"]
        facts += [f"{launch.registers} registers", f"{launch.shared_bytes} B shared"]
        facts += [f"{launch.spill_bytes} B spilled"] * (launch.spill_bytes is not None)
        limit = f" (limited by {one_line(launch.limited_by)})" if launch.limited_by else ""
        facts.append(f"occupancy {launch.occupancy:.0%}{limit}")
    return f"{kernel_name(launch.id)[:_LONGEST_NAME]}: {', '.join(facts)}"


def _counters(launch: Counters) -> str:
    values = (
        f"{label}: {launch.values[name]:.4g}" for name, label in METRICS.items() if name in launch.values
    )
    return f"Counters of {kernel_name(launch.kernel)[:_LONGEST_NAME]}: {'; '.join(values)}"


def _warnings(notes: Sequence[Note]) -> Iterator[str]:
    for note in notes[:_MOST_WARNINGS]:
        yield f"Warning: {shortened(one_line(note.message), _LONGEST_WARNING)}"
    if rest := notes[_MOST_WARNINGS:]:
        yield f"Further warnings: {', '.join(note.id for note in rest)}"
