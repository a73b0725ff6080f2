"""`assay keys`"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from assay.cli.options import Data, Json, argument, option
from assay.cli.output import print_json, tell

if TYPE_CHECKING:
    from assay.service.keys import Keys

HELP = "Manage a server's API keys. Changes take effect at once."

Name = Annotated[str, argument("The key's owner. Leaderboards show this.")]


def add(
    name: Name,
    role: Annotated[
        Literal["contestant", "client", "admin"],
        option(None, "A client may send problems, and an admin may also add them to the list."),
    ] = "client",
    data: Data = None,
) -> None:
    """Print a new key, which cannot be shown again. From the first one on, the server asks for keys."""
    with _opened(data, "Added the key to") as keys:
        print(keys.add(name, role))


def list_(data: Data = None, as_json: Json = False) -> None:
    """Show who has a key."""
    with _opened(data, "These are the keys in") as keys:
        rows = keys.in_use()
    if as_json:
        print_json(json.dumps(rows))
    else:
        print(
            "\n".join("{name:24} {role:10} {created}".format(**row) for row in rows) or "There are no keys."
        )


def revoke(name: Name, data: Data = None) -> None:
    """Revoke a key. A new one of the same name gets its submissions."""
    with _opened(data, "Revoked the key in") as keys:
        keys.revoke(name)


@contextmanager
def _opened(data: Path | None, done: str) -> Iterator["Keys"]:
    """Names the folder, since a server with another one knows nothing of these keys."""
    from assay.service.archive import is_data_folder
    from assay.service.database import Database, data_folder
    from assay.service.keys import Keys

    folder = data_folder(data).absolute()
    hint = (
        "" if is_data_folder(folder) else " No server has used that folder yet. Give yours the same --data."
    )
    with closing(Database(folder)) as database:
        yield Keys(database)
    tell(f"{done} {folder}.{hint}")
