import fcntl
import os

import pytest

from assay.storage.locks import exclusive, locked

TRY_EXCLUSIVE = fcntl.LOCK_EX | fcntl.LOCK_NB


def test_a_lock_file_has_one_holder_and_is_removed(tmp_path):
    path = tmp_path / "lock"
    with exclusive(path):
        with pytest.raises(BlockingIOError), exclusive(path, wait=False):
            pass
        assert path.exists()
    assert not path.exists()


def test_shared_locks_on_a_folder_exclude_only_an_exclusive_one(tmp_path):
    with locked(tmp_path, fcntl.LOCK_SH) as first, locked(tmp_path, fcntl.LOCK_SH) as second:  # noqa: SIM117
        with locked(tmp_path, TRY_EXCLUSIVE) as third:
            assert (first, second, third) == (True, True, False)


def test_a_lock_is_released_although_a_copy_of_its_descriptor_stays_open(tmp_path, monkeypatch):
    copies, flock = [], fcntl.flock

    def flock_and_copy(descriptor, mode):  # as a fork does
        copies.append(os.dup(descriptor))
        flock(descriptor, mode)

    monkeypatch.setattr(fcntl, "flock", flock_and_copy)
    for _ in range(2):
        with locked(tmp_path, TRY_EXCLUSIVE) as is_held:
            assert is_held
    for copy in copies:
        os.close(copy)
