import os
import subprocess
import sys
from contextlib import closing

import pytest

from assay.targets.lease import SLOTS, Lease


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


def test_a_large_claim_waits_for_slots_and_small_ones_queue_behind_it(leases):
    small, large, late = leases
    small.reserve_slots(1, refuse_to_wait)
    assert not small.has_co_tenants()
    with pytest.raises(WouldWait):
        large.reserve_slots(SLOTS, refuse_to_wait)
    with pytest.raises(WouldWait):
        late.reserve_slots(1, refuse_to_wait)
    assert small.has_co_tenants()
    small.leave()
    late.leave()
    large.reserve_slots(SLOTS, refuse_to_wait)
    assert not late.try_reserve_slots(1)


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
