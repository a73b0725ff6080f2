from assay.building.jit.clock import JitClock


def credited(*events, allowed_s=100.0):
    """A second passes before each event: a notice, or a tick that is None, "stopped" or "timed"."""
    now, event = 0, None
    clock = JitClock(lambda: event == "stopped", lambda: now)
    for event in events:
        now += 1
        left_s = 0.0 if event == "timed" else allowed_s - clock.seconds
        clock.advance(left_s, None if event in ("stopped", "timed") else event)
    return clock.seconds


def test_a_compiler_counts_while_it_runs():
    assert credited(None, "compiling", None, None) == 2
    assert credited("compiling", None, "running", None, None) == 2


def test_a_step_of_an_autotuner_counts_once_it_ends():
    assert credited("tuning", None, None) == 0
    assert credited("tuning", None, "tuning", None, None) == 2


def test_nothing_counts_while_the_worker_is_stopped_or_timed():
    assert credited("compiling", "stopped", "stopped", "stopped", None, "running") == 2
    assert credited("compiling", "timed", "timed", None) == 0


def test_the_total_is_bounded():
    assert credited("compiling", *[None] * 9, "tuning", None, "running", allowed_s=3.5) == 3.5
