"""Runs the user's commands on a text. They are trusted, so they have limits and no sandbox."""

import json
import os
import re
import secrets
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from assay.bisection import watch
from assay.bisection.sources import Subject
from assay.bisection.watch import Order, Ran
from assay.errors import MachineError
from assay.sandbox.channel import Channel, ChannelError
from assay.sandbox.processes import ForkServer

_server = ForkServer(preload=f"{watch.__name__}:preload")


def search_paths(subject: Subject) -> dict[str, str]:
    """A command gets a copy in another folder, which must still find the files beside the source."""
    folder = subject.path.absolute().parent
    if subject.language == "python":
        return {"PYTHONPATH": str(folder)}
    included = re.findall(r'#[ \t]*include[ \t]*"([^"\n]{1,200})"', subject.text)
    return {"CPATH": str(folder)} if any(os.path.exists(folder / name) for name in included) else {}  # noqa: PTH110


class Runner:
    def __init__(self, subject: Subject, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self._folder = Path.cwd()
        self._environment = dict(os.environ)
        for name, folder in search_paths(subject).items():
            self._environment[name] = os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
        stem, suffix = (
            re.sub(r"[^\w.+-]", "_", part, flags=re.ASCII)
            for part in (subject.path.stem, subject.path.suffix)
        )
        self._stem = stem[:100]
        # So that `-c` does not replace the source's own object file. Other languages may need the name.
        self._tag = "" if subject.language == "other" else f"_bisect{secrets.token_hex(4)}"
        self._file_name = self._stem + self._tag + suffix

    def run(self, command: str, text: str, timeout_s: float, marker: str = "") -> Ran:
        """Returns, or raises, once no process of it is left."""
        folder, limits = str(self._folder), (timeout_s, self._memory_bytes)
        order = Order(command, folder, self._environment, self._file_name, text, *limits, marker)
        ours, theirs = Channel.pair()
        with closing(theirs):
            process = _server.spawn(f"{watch.__name__}:serve", [theirs.fileno()], policy=None)
        try:
            process.wait_until_started()
            ours.send(json.dumps(asdict(order)).encode())
            fields = json.loads(ours.receive(limit=watch.MOST_MESSAGE_BYTES).payload)
        except ChannelError:
            cause = process.end(grace_s=1).log.strip().rpartition("\n")[2] or "it was killed"
            raise MachineError(f"The process that watches the command failed: {cause}") from None
        finally:
            process.end()
            ours.close()
            self._remove_products()
        return Ran(**fields | {"log": fields["log"].replace(self._tag, "") if self._tag else fields["log"]})

    def _remove_products(self) -> None:
        for path in self._folder.glob(f"*{self._tag}*") if self._tag else ():
            with suppress(OSError):
                path.unlink()
