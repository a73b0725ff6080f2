"""The pool's choices. These tasks start no process."""

import threading
from concurrent.futures import CancelledError, wait
from contextlib import closing
from dataclasses import dataclass

import pytest

from assay.context import RunContext
from assay.judging.coordinator.pool import Affinity, Pool
from assay.judging.scheduler import JobHandle


@dataclass
class Topic(Affinity):
    name: str
    exclusive: bool = False

    def is_exclusive(self):
        return self.exclusive


def pool_of(executors):
    return closing(Pool([None] * executors, RunContext()))


def until_cancelled(started):
    def work(_, context):
        started.set()
        while True:
            context.check_cancelled()

    return work


def order_of(*tasks):
    """The tasks, as (topic, client, priority), queue up behind one of topic a."""
    queued, order = threading.Event(), []
    with pool_of(1) as pool:
        pool.submit(lambda *_: queued.wait(), Topic("a"))
        futures = [
            pool.submit(lambda *_, n=n: order.append(n), Topic(topic), JobHandle(client, priority))
            for n, (topic, client, priority) in enumerate(tasks)
        ]
        queued.set()
        assert not wait(futures, 60).not_done
    return order


def test_a_related_task_overtakes_its_own_clients_tasks_and_nobody_elses():
    assert order_of(("b", "ann", 0), ("a", "ann", 0)) == [1, 0]
    assert order_of(("b", "bob", 0), ("a", "ann", 0)) == [0, 1]


def test_lower_priorities_go_first():
    assert order_of(("b", "", 2), ("c", "", 0), ("d", "", 1)) == [1, 2, 0]


def test_related_tasks_cannot_starve_an_older_one():
    assert order_of(("b", "", 0), *[("a", "", 0)] * 99).index(0) <= 32


def test_tasks_one_after_another_stay_on_one_executor():
    with pool_of(4) as pool:
        used = {pool.submit(lambda executor, _: executor, Topic(name)).result(60) for name in "abcabc"}
    assert len(used) == 1


def test_an_exclusive_affinity_keeps_its_executor_until_it_is_withdrawn():
    audit = Topic("audit", exclusive=True)
    with pool_of(1) as pool:
        pool.submit(lambda *_: None, audit).result(60)
        other = pool.submit(lambda *_: "ran", Topic("other"))
        pool.submit(lambda *_: None, audit).result(60)
        assert not (other.running() or other.done())
        audit.exclusive = False
        pool.withdraw(audit)
        assert other.result(60) == "ran"


def test_a_cancelled_task_frees_its_executor():
    started, handle = threading.Event(), JobHandle()
    with pool_of(1) as pool:
        endless = pool.submit(until_cancelled(started), Affinity(), handle)
        assert started.wait(60)
        handle.cancelled.set()
        assert pool.submit(lambda *_: "ran", Affinity()).result(60) == "ran"
    with pytest.raises(CancelledError):
        endless.result(0)


def test_closing_ends_running_waiting_and_later_tasks():
    started = threading.Event()
    with pool_of(1) as pool:
        futures = [pool.submit(until_cancelled(started), Affinity()) for _ in range(2)]
        assert started.wait(60)
    futures.append(pool.submit(lambda *_: None, Affinity()))
    assert not wait(futures, 0).not_done
    for future in futures:
        with pytest.raises(CancelledError):
            future.result(0)
