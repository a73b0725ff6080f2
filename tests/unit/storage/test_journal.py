import errno
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from assay.errors import MachineError, UsageError
from assay.storage.journal import Journal


class Entry(BaseModel):
    key: int
    text: str = ""


def opened(path):
    return Journal(path, Entry, lambda entry: entry.key)


@pytest.fixture(autouse=True, scope="module")
def _no_fsync():
    """These tests damage the file themselves, so waiting for the disk proves nothing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@settings(derandomize=True, max_examples=60, deadline=None)
@given(texts=st.lists(st.text(max_size=9), min_size=1, max_size=5), cut=st.floats(0, 1), zeros=st.booleans())
def test_a_file_cut_anywhere_keeps_every_whole_entry_and_takes_more(tmp_path_factory, texts, cut, zeros):
    path = tmp_path_factory.mktemp("journal") / "log.jsonl"
    entries = [Entry(key=key, text=text) for key, text in enumerate(texts)]
    with opened(path) as journal:
        journal.record(entries)
    content = path.read_bytes()
    kept = content[: round(cut * len(content))]
    path.write_bytes(kept + b"\0" * 7 * zeros)
    with opened(path) as journal:
        journal.record([Entry(key=-1)])
    with opened(path) as journal:
        assert not journal.damaged_lines
        *found, last = journal.values()
    assert last.key == -1
    assert found == entries[: len(found)]
    assert len(found) >= kept.count(b"\n")


def test_a_full_disk_adds_nothing_and_loses_nothing(tmp_path, monkeypatch):
    write = os.write

    def nearly_full(descriptor, content):
        if len(content) < 15:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, content[:-5])

    with opened(tmp_path / "log") as journal:
        journal.record([Entry(key=1)])
        with monkeypatch.context() as patch, pytest.raises(MachineError, match="No space left"):
            patch.setattr(os, "write", nearly_full)
            journal.record([Entry(key=2)])
        journal.record([Entry(key=3)])
    with opened(tmp_path / "log") as journal:
        assert (list(journal), journal.damaged_lines) == ([1, 3], [])


def test_it_has_one_writer_and_leaves_a_foreign_file_alone(tmp_path):
    with opened(tmp_path / "log"), pytest.raises(UsageError, match="Another run"):
        opened(tmp_path / "log")
    (tmp_path / "log").write_text('{"mine": 1}\n')
    with pytest.raises(UsageError, match="log:1 was not written by"):
        opened(tmp_path / "log")
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}\n']


def test_entries_whose_line_ends_were_changed_to_cr_are_not_taken_for_a_torn_line(tmp_path):
    (path := tmp_path / "log").write_bytes(content := b'{"key": 1}\r{"key": 2}\r')
    with pytest.raises(UsageError, match="log:1 was not written by"):
        opened(path)
    assert path.read_bytes() == content
