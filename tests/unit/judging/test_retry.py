import pytest

from assay.errors import MachineError
from assay.judging.coordinator import retry
from assay.judging.coordinator.attempt import Evaluation
from assay.judging.coordinator.retry import RetryPolicy
from assay.judging.protocol.referee import Retry, RetryState
from assay.targets.lease import SLOTS

CONTENDED = Retry(cause="contended")
STARVED = Evaluation.unjudgeable("starved").concluding(suspect="out_of_memory")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retry, "_PAUSES_AFTER_FAILURE_S", (0, 0))


def run(policy, *results):
    """Returns the last result, and the state that each attempt was given."""
    states, remaining = [], iter(results)

    def attempt(state):
        states.append(state)
        if isinstance(result := next(remaining), Exception):
            raise result
        return result

    return policy.run(attempt), states


def test_each_attempt_avoids_what_the_earlier_ones_met():
    causes = Retry(cause="fatal_probe", probe="huge"), Retry(cause="gpu_is_shared")
    result, states = run(RetryPolicy(), *causes, "done")
    assert (result, states[-1]) == ("done", RetryState(fatal_probes=("huge",), gpu_is_shared=True))


def test_a_contended_verdict_runs_alone_and_the_next_one_does_not():
    policy = RetryPolicy()
    assert [state.slots for state in run(policy, CONTENDED, "done")[1]] == [1, SLOTS]
    assert (policy.state.slots, policy.attempts) == (1, 2)


def test_a_verdict_that_lacks_memory_reserves_more_before_it_runs_alone():
    short = Retry(cause="lacks_memory")
    states = run(RetryPolicy(), short, short, "done")[1]
    assert [(each.slots, each.doubles_memory) for each in states] == [(1, False), (1, True), (SLOTS, True)]


def test_a_verdict_enters_with_the_slots_that_it_has_asked_for():
    states = run(RetryPolicy(), *(Retry(cause="needs_slots", slots=n) for n in (6, 24)), "done")[1]
    assert [each.slots for each in states] == [1, 6, 24]


def test_the_next_attempt_knows_since_when_the_gpu_has_been_busy():
    first, second = run(RetryPolicy(), Retry(cause="gpu_was_busy"), "done")[1]
    assert first.gpu_busy_at is None and second.gpu_busy_at > 0


def test_an_audit_takes_more_slots_by_degrees():
    _, states = run(RetryPolicy(for_audit=True), CONTENDED, STARVED, STARVED, "done")
    assert [state.slots for state in states] == [1, SLOTS // 4, SLOTS // 2, SLOTS]


def test_a_verdict_is_told_of_a_starved_reference_at_once():
    assert run(RetryPolicy(), STARVED)[0] is STARVED


def test_an_attempt_that_learns_nothing_new_is_the_last():
    result, states = run(RetryPolicy(), *[Retry(cause="fatal_probe", probe="huge")] * 9)
    assert (result.outcome.status, len(states)) == ("unjudgeable", 2)


def test_a_referee_cannot_ask_for_attempts_without_end():
    result, states = run(RetryPolicy(), *(Retry(cause="fatal_probe", probe=str(n)) for n in range(999)))
    assert (result.outcome.status, len(states)) == ("unjudgeable", 100)


def test_a_failing_machine_gets_three_tries():
    assert run(RetryPolicy(), MachineError("full"), OSError("full"), "done")[0] == "done"
    result, states = run(RetryPolicy(), *[MachineError("full")] * 9)
    assert (result.outcome.reason, result.outcome.machine_failed, len(states)) == ("full", True, 3)
