import os
import subprocess
import sys
from contextlib import closing

import pytest

from assay.targets.lease import MOST_SHARED_SLOTS, SLOTS, Lease


class WouldWait(Exception):
    pass


def refuse_to_wait():
    raise WouldWait


@pytest.fixture
def device():
    return f"test-{os.getpid()}"


@pytest.fixture
def leases(device):
    with closing(Lease.open(device)) as a, closing(Lease.open(device)) as b, closing(Lease.open(device)) as c:
        yield a, b, c


def test_checks_share_and_whoever_waits_to_be_timed_goes_before_new_ones(leases):
    first, second, third = leases
    first.share(refuse_to_wait)
    second.share(refuse_to_wait)
    with pytest.raises(WouldWait):
        first.acquire_exclusive(refuse_to_wait)
    assert second.is_wanted()
    with pytest.raises(WouldWait):
        third.share(refuse_to_wait)
    second.release_device()
    first.acquire_exclusive(refuse_to_wait)
    with pytest.raises(WouldWait):
        second.share(refuse_to_wait)
    first.share(refuse_to_wait)
    second.share(refuse_to_wait)


def test_a_large_claim_waits_for_slots_and_small_ones_pass_without_starving_it(leases):
    holder, large, small = leases
    holder.enter(SLOTS // 2, refuse_to_wait)
    assert not holder.has_co_tenants()
    large.enter(1, refuse_to_wait)
    assert not large.try_more_slots(MOST_SHARED_SLOTS)
    with pytest.raises(WouldWait):
        large.await_slots(MOST_SHARED_SLOTS, refuse_to_wait)
    assert holder.has_co_tenants()
    assert holder.are_slots_wanted()
    small.enter(SLOTS - MOST_SHARED_SLOTS, refuse_to_wait)
    assert not small.try_more_slots(SLOTS - MOST_SHARED_SLOTS + 1)
    holder.keep_slots(1)
    small.keep_slots(SLOTS - MOST_SHARED_SLOTS - 1)
    large.await_slots(MOST_SHARED_SLOTS, refuse_to_wait)
    assert not holder.try_more_slots(2)


def test_two_that_need_each_others_slots_go_one_after_the_other(leases):
    first, second, _ = leases
    for each in (first, second):
        each.enter(SLOTS // 2, refuse_to_wait)
    for each in (first, second):
        with pytest.raises(WouldWait):
            each.await_slots(SLOTS - 1, refuse_to_wait)
    first.await_slots(SLOTS - 1, refuse_to_wait)
    first.leave()
    second.await_slots(SLOTS - 1, refuse_to_wait)


def test_a_job_that_runs_alone_stops_new_ones_and_lets_those_under_way_finish(leases):
    running, alone, late = leases
    running.enter(1, refuse_to_wait)
    for lease, slots in ((alone, SLOTS), (late, 1)):
        with pytest.raises(WouldWait):
            lease.enter(slots, refuse_to_wait)
    running.await_slots(SLOTS - 1, refuse_to_wait)
    running.leave()
    alone.enter(SLOTS, refuse_to_wait)
    assert not alone.has_co_tenants()
    assert not late.try_more_slots(1)


def test_the_last_holder_removes_the_file(device):
    first, second = Lease.open(device), Lease.open(device)
    path = os.path.realpath(f"/proc/self/fd/{first.descriptor}")
    assert first.has_other_holders()
    second.close()
    assert not first.has_other_holders()
    assert os.access(path, os.F_OK)
    first.close()
    assert not os.access(path, os.F_OK)


def test_a_killed_holder_leaves_no_lock_although_its_fork_lives(device, leases):
    holder = f"""
import os, sys
from assay.targets.lease import Lease
lease = Lease.open({device!r})
lease.acquire_exclusive(lambda: None)
if os.fork() == 0:
    print("held", flush=True)
sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        assert owner.stdout.readline() == b"held\n"
        assert leases[0].is_wanted()
        owner.kill()
        owner.wait()
        leases[0].acquire_exclusive(refuse_to_wait)
