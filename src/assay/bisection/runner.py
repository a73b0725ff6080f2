"""Runs the user's commands on a source text. They are trusted, so they get limits but no sandbox."""

import json
import os
import re
import secrets
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from assay.bisection import monitor
from assay.bisection.monitor import CommandRequest, CommandRun
from assay.bisection.source.reading import SplitSource
from assay.errors import MachineError
from assay.sandbox.channel import Channel, ChannelError
from assay.sandbox.processes import ForkServer

_server = ForkServer(preload=monitor.__name__)


def search_paths(source: SplitSource) -> dict[str, str]:
    """Environment variables with which a temporary copy still finds the files beside the source."""
    folder = source.path.absolute().parent
    if source.language == "python":
        return {"PYTHONPATH": str(folder)}
    included = re.findall(r'#[ \t]*include[ \t]*"([^"\n]{1,200})"', source.text)
    return {"CPATH": str(folder)} if any(os.path.exists(folder / name) for name in included) else {}  # noqa: PTH110


class CommandRunner:
    def __init__(self, source: SplitSource, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self._folder = Path.cwd()
        self._environment = dict(os.environ)
        for name, folder in search_paths(source).items():
            self._environment[name] = os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
        stem, suffix = (
            re.sub(r"[^\w.+-]", "_", part, flags=re.ASCII) for part in (source.path.stem, source.path.suffix)
        )
        # A random tag keeps `-c` from replacing the user's object file. Other languages need the name.
        self._tag = "" if source.language == "other" else f"_bisect{secrets.token_hex(4)}"
        self._file_name = stem[:100] + self._tag + suffix

    def run(self, command: str, text: str, timeout_s: float, marker: str = "") -> CommandRun:
        """Returns, or raises, only after all of the command's processes have ended."""
        folder, limits = str(self._folder), (timeout_s, self._memory_bytes)
        request = CommandRequest(command, folder, self._environment, self._file_name, text, *limits, marker)
        ours, theirs = Channel.pair()
        with closing(theirs):
            process = _server.spawn(f"{monitor.__name__}:serve", [theirs.fileno()], policy=None)
        try:
            process.wait_until_started()
            ours.send(json.dumps(asdict(request)).encode())
            fields = json.loads(ours.receive(limit=monitor.MOST_MESSAGE_BYTES).payload)
        except ChannelError:
            cause = process.end(grace_s=1).log.strip().rpartition("\n")[2] or "it was killed"
            raise MachineError(f"The process that monitors the command failed: {cause}") from None
        finally:
            process.end()
            ours.close()
            self._remove_outputs()
        return CommandRun(**fields | {"log": fields["log"].replace(self._tag, "")})

    def _remove_outputs(self) -> None:
        for path in self._folder.glob(f"*{self._tag}*") if self._tag else ():
            with suppress(OSError):
                path.unlink()
