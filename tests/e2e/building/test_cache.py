import ctypes
import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

from assay.building.cache import FORMAT_FOLDER, MANIFEST, Cache, CacheKey, default_cache_dir
from assay.building.support import build_support_library
from assay.errors import UsageError


@dataclass(frozen=True)
class Key(CacheKey):
    number: int


def start(script, folder, **options):
    prelude = (
        "import dataclasses, os, pathlib, sys\n"
        "from assay.building.cache import Cache, CacheKey\n"
        "Key = dataclasses.make_dataclass('Key', ['number'], bases=(CacheKey,), frozen=True)\n"
        "cache = Cache(pathlib.Path(sys.argv[1]), limit_bytes=50_000)\n"
    )
    return subprocess.Popen([sys.executable, "-c", prelude + script, folder], **options)


def content(cache, key):
    with cache.lookup(key) as entry:
        return entry and entry.read("file")


def test_an_entry_is_world_readable_and_says_what_it_is(tmp_path):
    cache, umask = Cache(tmp_path), os.umask(0o077)
    try:
        cache.publish(Key(1), {"sub/file": b"x"})
    finally:
        os.umask(umask)
    with cache.lookup(Key(1)) as entry:
        assert all(path.stat().st_mode & 0o004 for path in (entry.folder, *entry.folder.rglob("*")))
        assert json.loads(entry.read(MANIFEST))["key"] == {"kind": "Key", "number": 1}


@pytest.mark.parametrize(
    ("name", "damage"), [("file", b"tset"), ("file", b""), (MANIFEST, b"{"), (MANIFEST, b"[]")]
)
def test_a_damaged_entry_is_a_miss_and_can_be_replaced(tmp_path, name, damage):
    cache = Cache(tmp_path)
    cache.publish(Key(1), {"file": b"test"})
    with cache.lookup(Key(1)) as entry:
        (entry.folder / name).write_bytes(damage)
    assert content(cache, Key(1)) is None
    cache.publish(Key(1), {"file": b"test"})
    assert content(cache, Key(1)) == b"test"


def test_the_least_recently_used_entry_goes_first_unless_it_is_held(tmp_path):
    cache = Cache(tmp_path, limit_bytes=55_000)
    for number in range(5):
        cache.publish(Key(number), {"file": bytes(10_000)})
    with cache.lookup(Key(0)) as held:
        for number in range(5):
            os.utime(held.folder.with_name(Key(number).digest()), (number, number))
        assert cache.contains(Key(1))
        cache.publish(Key(5), {"file": bytes(10_000)})
    assert [number for number in range(6) if cache.contains(Key(number))] == [0, 1, 4, 5]


def test_a_killed_writer_leaves_no_lock_and_its_leftovers_are_swept(tmp_path):
    script = (
        "pathlib.Path.rename = lambda self, _: self.exists() and os.kill(os.getpid(), 9)\n"
        "with cache.building(Key(1)): cache.publish(Key(1), {'file': b'lost'})"
    )
    assert start(script, tmp_path).wait() == -9
    cache, staging = Cache(tmp_path), tmp_path / FORMAT_FOLDER / "staging"
    assert any(staging.iterdir())
    assert content(cache, Key(1)) is None
    with cache.building(Key(1)):
        cache.publish(Key(1), {"file": b"kept"})
    assert content(cache, Key(1)) == b"kept"
    assert not any(staging.iterdir())


def test_processes_that_want_one_entry_build_it_once(tmp_path):
    script = (
        "for number in range(20):\n"
        "  with cache.building(Key(number)):\n"
        "    if not cache.contains(Key(number)): cache.publish(Key(number), {'file': b'x'}); print(number)"
    )
    processes = [start(script, tmp_path, stdout=subprocess.PIPE) for _ in range(3)]
    built = [int(word) for process in processes for word in process.communicate()[0].split()]
    assert sorted(built) == list(range(20))


def test_an_unwritable_cache_serves_what_it_has_and_warns_once(tmp_path):
    Cache(tmp_path).publish(Key(1), {"file": b"old"})
    # Permissions do not stop root, but a file in the place of a folder does.
    (tmp_path / FORMAT_FOLDER / "locks").rmdir()
    (tmp_path / FORMAT_FOLDER / "locks").touch()
    cache = Cache(tmp_path)
    for number in (2, 3):
        with cache.building(Key(number)):
            cache.publish(Key(number), {"file": b"new"})
    assert [content(cache, Key(number)) for number in (1, 2, 3)] == [b"old", b"new", b"new"]
    assert ["ASSAY_CACHE_DIR" in warning for warning in cache.warnings] == [True]


def test_temporary_entries_go_at_exit_or_after_a_kill_with_the_next_process(tmp_path):
    (tmp_path / "file").touch()
    (temporary := tmp_path / "tmp").mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary)}
    left = []
    for ending in ("os.kill(os.getpid(), 9)", "pass"):
        start(
            f"cache.publish(Key(1), {{'file': b'x'}}); {ending}", tmp_path / "file/cache", env=environment
        ).wait()
        left.append(len(list(temporary.iterdir())))
    assert left == [1, 0]


def test_a_bad_limit_is_a_usage_error(tmp_path, monkeypatch):
    monkeypatch.setenv("ASSAY_CACHE_LIMIT_MB", "lots")
    with pytest.raises(UsageError, match="ASSAY_CACHE_LIMIT_MB"):
        Cache(tmp_path)


def test_the_folder_follows_the_environment(tmp_path, monkeypatch):
    names = {"ASSAY_CACHE_DIR": "", "XDG_CACHE_HOME": "assay", "HOME": ".cache/assay"}
    for name in names:
        monkeypatch.setenv(name, str(tmp_path / name))
    for name, below in names.items():
        assert default_cache_dir() == tmp_path / name / below
        monkeypatch.delenv(name)


def test_a_support_library_loads_and_needs_a_compiler(tmp_path, monkeypatch):
    source = 'extern "C" int answer() { return 42; }'
    (tmp_path / "answer.so").write_bytes(build_support_library("answer", source, tmp_path))
    assert ctypes.CDLL(tmp_path / "answer.so").answer() == 42
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    assert build_support_library("answer", source, tmp_path) is None
