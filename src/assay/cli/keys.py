"""`assay keys`"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.cli.options import Data, Json
from assay.cli.output import print_json

if TYPE_CHECKING:
    from assay.service.keys import Keys

app = typer.Typer(no_args_is_help=True, help="A server's API keys. Changes hold at once.")

Role = StrEnum("Role", ["contestant", "client", "admin"])
Name = Annotated[str, typer.Argument(help="Whose it is. Leaderboards show this.")]


@app.command()
def add(
    name: Name,
    role: Annotated[
        Role, typer.Option(help="A client may also send its own problems, and an admin list them.")
    ] = Role.client,
    data: Data = None,
) -> None:
    """Print a new key, which cannot be shown again. From the first one on, the server asks for keys."""
    chosen: Any = role.value
    with _opened(data) as keys:
        print(keys.add(name, chosen))


@app.command(name="list")
def list_keys(data: Data = None, as_json: Json = False) -> None:
    """Show who has a key."""
    with _opened(data) as keys:
        rows = keys.in_use()
    if as_json:
        print_json(json.dumps(rows))
    else:
        print(
            "\n".join("{name:24} {role:10} {created}".format(**row) for row in rows) or "There are no keys."
        )


@app.command()
def revoke(name: Name, data: Data = None) -> None:
    """Withdraw a key. A new one of the same name gets its submissions."""
    with _opened(data) as keys:
        keys.revoke(name)


@contextmanager
def _opened(data: Path | None) -> Iterator["Keys"]:
    from assay.service.database import Database, data_folder
    from assay.service.keys import Keys

    with closing(Database(data_folder(data))) as database:
        yield Keys(database)
