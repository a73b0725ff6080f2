"""The build cache: folders of files, found by a typed record of everything that made them."""

import atexit
import fcntl
import functools
import hashlib
import json
import os
import shutil
import tempfile
import threading
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from assay.errors import MachineError, UsageError
from assay.storage.locks import exclusive, locked

FORMAT_FOLDER = "builds-v1"
MANIFEST = "entry.json"
DEFAULT_LIMIT_MB = 4096
# Trimming visits every entry, so it frees space for many more before the next visit.
TRIM_TO_SHARE = 0.8


def default_cache_dir() -> Path:
    """`$ASSAY_CACHE_DIR`, else `$XDG_CACHE_HOME/assay`, else `~/.cache/assay`."""
    if chosen := os.environ.get("ASSAY_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    if base := os.environ.get("XDG_CACHE_HOME"):
        return Path(base).absolute() / "assay"
    return Path.home() / ".cache" / "assay"


def is_writable(folder: Path) -> bool:
    """Whether it can be written to, or be created."""
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def sha256_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


@functools.cache
def sha256_of_files(paths: tuple[Path, ...]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()


@dataclass(frozen=True)
class CacheKey:
    """Base of the key records. A subclass lists everything that changes the stored files."""

    def record(self) -> dict[str, object]:
        return {"kind": type(self).__name__, **asdict(self)}

    def digest(self) -> str:
        return sha256_text(json.dumps(self.record(), sort_keys=True))[:32]


@dataclass(frozen=True)
class CacheEntry:
    folder: Path

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()


class Cache:
    """Safe for many threads and processes at once, any of which may be killed at any point."""

    def __init__(self, folder: Path, *, limit_bytes: int | None = None) -> None:
        self.warnings: list[str] = []
        self._folder = folder.absolute()
        self._limit_bytes = _limit_from_environment() if limit_bytes is None else limit_bytes
        self._stores = [_Store(self._folder / FORMAT_FOLDER)]
        self._mutex = threading.Lock()

    @contextmanager
    def lookup(self, key: CacheKey) -> Iterator[CacheEntry | None]:
        """The intact entry for `key`, if any. It is not evicted until the block ends."""
        for store in list(self._stores):
            with store.pinned(key) as entry:
                if entry is not None:
                    yield entry
                    return
        yield None

    def contains(self, key: CacheKey) -> bool:
        with self.lookup(key) as entry:
            return entry is not None

    @contextmanager
    def building(self, key: CacheKey) -> Iterator[None]:
        """Keep others from building `key` meanwhile. Look it up again once inside."""
        with ExitStack() as stack:
            store = self._stores[-1]
            try:
                stack.enter_context(store.reserved(key))
            except OSError as error:
                stack.enter_context(self._temporary_instead_of(store, error).reserved(key))
            yield

    def publish(self, key: CacheKey, files: Mapping[str, bytes]) -> None:
        store = self._stores[-1]
        try:
            store.add(key, files, self._limit_bytes)
        except OSError as error:
            try:
                self._temporary_instead_of(store, error).add(key, files, self._limit_bytes)
            except OSError as second_error:
                raise MachineError(f"Cannot store a build anywhere: {second_error}") from error

    def _temporary_instead_of(self, failed: "_Store", error: OSError) -> "_Store":
        with self._mutex:
            if failed is not self._stores[0]:
                raise MachineError(f"Cannot write to the temporary build cache: {error}") from error
            if len(self._stores) == 1:
                self._stores.append(_temporary_store())
                self.warnings.append(
                    f"The cache folder {self._folder} cannot be written ({error.strerror}), so new builds "
                    "are kept only until Assay exits. Set ASSAY_CACHE_DIR to a writable folder."
                )
            return self._stores[-1]


class _Store:
    """One folder of entries."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries = root / "entries"
        self._staging = root / "staging"
        self._locks = root / "locks"
        self._checksums: dict[tuple[int, int, int], int] = {}

    @contextmanager
    def pinned(self, key: CacheKey) -> Iterator[CacheEntry | None]:
        folder = self._entries / key.digest()
        with locked(folder, fcntl.LOCK_SH) as held:
            if not (held and self._is_intact(folder)):
                yield None
                return
            with suppress(OSError):  # A read-only cache still serves what it has.
                os.utime(folder)
            yield CacheEntry(folder)

    @contextmanager
    def reserved(self, key: CacheKey) -> Iterator[None]:
        self._locks.mkdir(parents=True, exist_ok=True)
        with exclusive(self._locks / key.digest()):
            yield

    def add(self, key: CacheKey, files: Mapping[str, bytes], limit_bytes: int) -> None:
        for folder in (self._entries, self._staging, self._locks):
            folder.mkdir(parents=True, exist_ok=True)
        contents = {**files, MANIFEST: _manifest(key, files)}
        target = self._entries / key.digest()
        # One writer at a time, so whatever it finds in staging was left by a dead one.
        with exclusive(self._root / "writer.lock"):
            self._sweep()
            if self._is_intact(target):
                return
            self._discard(target)
            self._evict_for(sum(map(len, contents.values())), limit_bytes)
            staged = self._staging / uuid.uuid4().hex
            _write_world_readable(staged, contents)
            staged.rename(target)

    def _is_intact(self, folder: Path) -> bool:
        try:
            checksums = json.loads((folder / MANIFEST).read_bytes())["crc32"]
            return all(self._checksum(folder / name) == value for name, value in checksums.items())
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return False

    def _checksum(self, path: Path) -> int:
        status = path.stat()
        if status.st_size < 1 << 20:
            return zlib.crc32(path.read_bytes())
        # Every build looks up the same few large files, so those are read once while unchanged.
        identity = (status.st_ino, status.st_size, status.st_ctime_ns)
        if identity not in self._checksums:
            self._checksums[identity] = zlib.crc32(path.read_bytes())
        return self._checksums[identity]

    def _sweep(self) -> None:
        for leftover in self._staging.iterdir():
            shutil.rmtree(leftover, ignore_errors=True)
        for lock in self._locks.iterdir():
            with locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) as abandoned:
                if abandoned:
                    lock.unlink()

    def _discard(self, folder: Path) -> None:
        doomed = self._staging / uuid.uuid4().hex
        with suppress(FileNotFoundError):
            folder.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)

    def _evict_for(self, new_bytes: int, limit_bytes: int) -> None:
        # The running total is raised before the entry lands, so a crash can only overstate it.
        total_file = self._root / "bytes"
        try:
            used_bytes = int(total_file.read_text())
        except (FileNotFoundError, ValueError):
            used_bytes = limit_bytes
        if used_bytes + new_bytes > limit_bytes:
            used_bytes = self._trim(int(limit_bytes * TRIM_TO_SHARE) - new_bytes)
        total_file.write_text(str(used_bytes + new_bytes))

    def _trim(self, goal_bytes: int) -> int:
        """Evict the least recently used entries that nobody holds. Returns the bytes left."""
        oldest_first = sorted(self._entries.iterdir(), key=lambda folder: folder.stat().st_mtime_ns)
        sizes = {folder: _folder_bytes(folder) for folder in oldest_first}
        used_bytes = sum(sizes.values())
        for folder, size in sizes.items():
            if used_bytes <= goal_bytes:
                break
            with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as unused:
                if unused:
                    self._discard(folder)
                    used_bytes -= size
        return used_bytes


def _manifest(key: CacheKey, files: Mapping[str, bytes]) -> bytes:
    checksums = {name: zlib.crc32(content) for name, content in files.items()}
    return json.dumps({"key": key.record(), "crc32": checksums}, indent=1).encode()


def _write_world_readable(folder: Path, files: Mapping[str, bytes]) -> None:
    # Compilers read entries as another user when Assay runs as root.
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def _folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _temporary_store() -> _Store:
    prefix = f"assay-cache-{os.getuid()}-"
    for folder in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as abandoned:
            if abandoned:
                shutil.rmtree(folder, ignore_errors=True)
    in_use, owner = ExitStack(), os.getpid()
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    while not in_use.enter_context(locked(folder, fcntl.LOCK_SH)):
        folder = Path(tempfile.mkdtemp(prefix=prefix))  # Another process swept it first.

    def remove() -> None:
        if os.getpid() == owner:  # Forked children inherit exit handlers.
            with in_use:
                shutil.rmtree(folder, ignore_errors=True)

    atexit.register(remove)
    return _Store(folder)


def _limit_from_environment() -> int:
    text = os.environ.get("ASSAY_CACHE_LIMIT_MB", "").strip() or str(DEFAULT_LIMIT_MB)
    if not text.isdecimal() or int(text) == 0:
        raise UsageError(f"ASSAY_CACHE_LIMIT_MB must be a positive whole number of megabytes, not {text!r}.")
    return int(text) << 20
