"""Lets a process's code find the packages, files and variables of its view."""

import os
import sys
import tempfile
from pathlib import Path

from assay.formats import module_dir
from assay.problem import View


def enter(view: View) -> None:
    """Once in a process, before any of the user's code. Its sandbox already shows `view.readable`."""
    os.environ.update(view.environment)
    scratch = Path(tempfile.gettempdir())
    if view.problem_files:
        os.chdir(scratch)  # a referee outside a sandbox starts elsewhere
    module_dir.add_users_files(view.problem_files, view.files)
    sys.path += view.import_path
    if not view.packages:
        return
    # A package is imported from its own place, since it may look for files from there. The links serve
    # where that has another name, or cannot be listed.
    links = scratch / ".packages"
    for place, path in view.packages.items():
        (links / place).parent.mkdir(parents=True, exist_ok=True)
        if not (links / place).exists():
            (links / place).symlink_to(path)
    homes = (str(Path(path).parent) for place, path in view.packages.items() if Path(path).name == place)
    sys.path[:0] = [*dict.fromkeys(homes), str(links)]
