import os
import signal
import time

import pytest

from assay.context import RunContext
from assay.judging.coordinator.executor import launch_worker
from assay.problem import View
from assay.sandbox.pausing import await_stop
from assay.sandbox.process_control import ProcessGroup, SignalProxy


@pytest.mark.parametrize("by_proxy", [False, True])
def test_a_stopped_worker_has_not_ended_and_a_killed_one_has(by_proxy):
    worker = launch_worker(RunContext().cache_dir, None, View())
    control = ProcessGroup(worker.process.group)
    if by_proxy:
        control = SignalProxy(os.dup(worker.process.signal_proxy.fileno()))
    try:
        control.signal(signal.SIGSTOP)
        await_stop([control])
        assert not control.has_ended()
        control.signal(signal.SIGKILL)
        deadline = time.monotonic() + 30
        while not control.has_ended():
            assert time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        control.release()
        worker.end()
