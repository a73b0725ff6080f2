"""Runs nvcc's host and device passes side by side. nvcc itself runs them one after the other."""

import re
import shlex
from dataclasses import dataclass

_SETTING = re.compile(r"(\w+)=(.*)")
_MAKES_MODULE_ID = " --gen_module_id_file "


@dataclass(frozen=True)
class Passes:
    """Two commands that can run at once, and the one that joins their results into the object file."""

    host: list[str]
    device: list[str]
    join: list[str]
    files: dict[str, str]


def dry_run(command: list[str], folder: str) -> list[str]:
    """The command that prints nvcc's steps, with its temporary files in `folder`."""
    return [*command, "--dryrun", "--keep", "--keep-dir", folder]


def split_passes(dry_run_log: str, module_id: str) -> Passes | None:
    """None unless the steps are the usual ones: preprocess, cudafe++, the device's steps, compile."""
    lines = [line.removeprefix("#$ ").strip() for line in dry_run_log.splitlines() if line.startswith("#$ ")]
    settings = [found for line in lines if (found := _SETTING.fullmatch(line))]
    steps = [line for line in lines if not _SETTING.fullmatch(line)]
    if len(steps) < 5 or not steps[1].startswith("cudafe++ ") or _MAKES_MODULE_ID not in steps[1]:
        return None
    id_file = re.search(r'--module_id_file_name "([^"]+)"', steps[1])
    if id_file is None or ".cudafe1.cpp" not in steps[-1]:
        return None
    exports = [f"export {found[1]}={shlex.quote(found[2])}" for found in settings]

    def script(*commands: str) -> list[str]:
        return ["/bin/sh", "-c", " && ".join([*exports, *commands])]

    # The device pass waits for the host pass only to learn a name for the file's private symbols.
    host = script(steps[0], steps[1].replace(_MAKES_MODULE_ID, " "))
    return Passes(host, script(*steps[2:-1]), script(steps[-1]), {id_file[1]: module_id})
