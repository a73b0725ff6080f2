import ctypes
from types import SimpleNamespace

import pytest

from assay.timing.gate import _LAUNCHED, _LAUNCHING, Gate


@pytest.fixture
def gate():
    memory = ctypes.create_string_buffer(4096)
    return Gate(SimpleNamespace(base=ctypes.addressof(memory), memory=memory))


@pytest.mark.parametrize(("launches", "timed"), [(1, [True]), (3, [False, True, True])])
def test_the_first_of_several_launches_is_not_timed(gate, launches, timed):
    ticket = gate.shut()
    assert gate.launching(ticket, [lambda: gate._flags[_LAUNCHING] == ticket] * launches) == timed
    assert gate._flags[_LAUNCHED] == ticket


def test_a_launch_that_fails_keeps_nobody_waiting(gate):
    with pytest.raises(ZeroDivisionError):
        gate.launching(gate.shut(), [lambda: 1 / 0] * 2)
    assert gate.time_launches(0) is not None
