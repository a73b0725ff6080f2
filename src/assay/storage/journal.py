"""A JSON Lines file of finished work that survives Ctrl-C, kill -9, a power cut and a full disk."""

import codecs
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from typing_extensions import Self

from assay.errors import UsageError
from assay.storage.files import folder_in_use, replace_file, sync_folder, writing
from assay.storage.locks import exclusive

Key = TypeVar("Key", bound=Hashable)
Entry = TypeVar("Entry", bound=BaseModel)


class _ByteRange(NamedTuple):
    start: int
    length: int


class Journal(Mapping[Key, Entry], Generic[Key, Entry]):
    """Maps each key to its latest entry. Entries stay on disk, and carry their own format version.

    Put all that an entry depends on into its key, so that changed work has no entry and is redone.
    One thread of one process may use a journal, and others may read its file meanwhile.
    """

    def __init__(self, path: Path, kind: type[Entry], key_of: Callable[[Entry], Key]) -> None:
        """Raises UsageError if the journal is in use, or if the file holds something else."""
        self.path = path
        self.damaged_lines: list[int] = []
        """Numbers of the lines that a crash left incomplete. Their entries count as absent."""
        self._kind = kind
        self._key_of = key_of
        self._spans: dict[Key, _ByteRange] = {}
        with ExitStack() as stack, writing(path):
            try:  # the lock has a file of its own, since `keep_only` replaces the journal's
                stack.enter_context(exclusive(path.with_name(f".{path.name}.lock"), wait=False))
            except BlockingIOError:
                raise folder_in_use(path.parent) from None
            self._file = self._open()
            stack.callback(lambda: os.close(self._file))
            self._load()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getitem__(self, key: Key) -> Entry:
        return self._kind.model_validate_json(self._text(key))

    def __contains__(self, key: object) -> bool:
        return key in self._spans

    def __iter__(self) -> Iterator[Key]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)

    def record(self, entries: Iterable[Entry]) -> None:
        """The entries are on disk when this returns. If it raises, none was added."""
        spans: dict[Key, _ByteRange] = {}
        with writing(self.path):
            end = position = os.fstat(self._file).st_size
            try:
                for entry in entries:
                    text = entry.model_dump_json().encode()
                    self._append(text + b"\n")
                    spans[self._key_of(entry)] = _ByteRange(position, len(text))
                    position += len(text) + 1
                os.fsync(self._file)
            except BaseException:
                with suppress(OSError):  # an incomplete line is also cut off when the file is next opened
                    os.ftruncate(self._file, end)
                raise
        self._spans |= spans

    def keep_only(self, keys: Iterable[Key]) -> None:
        """Rewrites the file with only the latest entry of each of these keys, in this order."""
        spans: dict[Key, _ByteRange] = {}
        size = 0
        for key in keys:
            if key in self._spans and key not in spans:
                spans[key] = _ByteRange(size, self._spans[key].length)
                size += spans[key].length + 1
        if spans != self._spans or size != os.fstat(self._file).st_size:
            replace_file(self.path, (self._text(key) + b"\n" for key in spans))
            with writing(self.path):
                replaced, self._file = self._file, self._open()
            os.close(replaced)
            self._spans = spans

    def close(self) -> None:
        self._resources.close()
        self._file = -1

    def _open(self) -> int:
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        sync_folder(self.path.parent)
        return descriptor

    def _load(self) -> None:
        position = valid_end = 0
        with os.fdopen(self._file, "rb", closefd=False) as file:
            for number, line in enumerate(file, 1):
                text = line.removeprefix(codecs.BOM_UTF8).strip()
                if text and (entry := self._parse(text, number)) is not None:
                    self._spans[self._key_of(entry)] = _ByteRange(position + line.index(text), len(text))
                    valid_end = position + len(line)
                position += len(line)
        # Unlike writing the file anew, this needs no free space.
        if valid_end < position:
            os.ftruncate(self._file, valid_end)
        if valid_end and os.pread(self._file, 1, valid_end - 1) != b"\n":
            self._append(b"\n")

    def _parse(self, text: bytes, number: int) -> Entry | None:
        try:
            return self._kind.model_validate_json(text)
        except ValidationError as error:
            # A crash leaves the start of an object, or zeros. Anything else is not ours to truncate.
            is_torn = text.startswith((b"{", b"\0")) and b"\r" not in text
            if error.errors()[0]["type"] != "json_invalid" or not is_torn:
                raise UsageError(
                    f"{self.path}:{number} was not written by this version of Assay. "
                    "Remove that line, or choose another folder."
                ) from None
        self.damaged_lines.append(number)
        return None

    def _text(self, key: Key) -> bytes:
        span = self._spans[key]
        return os.pread(self._file, span.length, span.start)

    def _append(self, content: bytes) -> None:
        while content:
            content = content[os.write(self._file, content) :]
