"""`assay init`"""

import json
import shlex
from pathlib import Path
from typing import Annotated

from assay.cli.options import Json, argument
from assay.cli.output import print_json
from assay.text import encodable, printable


def init(
    directory: Annotated[Path, argument("The folder, made if it is missing.", "DIR")], as_json: Json = False
) -> None:
    """Write a starter: a problem, a kernel, and a test for pytest."""
    from assay.formats.starter import write_starter

    paths = [encodable(str(path)) for path in write_starter(directory)]
    if as_json:
        return print_json(json.dumps({"files": paths}))
    commands = shlex.join(["assay", "judge", *paths[:2]]), shlex.join(["pytest", paths[2]])
    return print(printable("\n  ".join([f"Wrote {', '.join(paths)}. Try:", *commands])))
