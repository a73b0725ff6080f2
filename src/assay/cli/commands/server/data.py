"""`assay data`"""

import sys
from pathlib import Path
from typing import Annotated, Literal

from assay.cli.options import Data, argument, option
from assay.text import counted

HELP = "Back up, prune or export a server's folder. The server may be running."

Problem = Annotated[str | None, option(None, "Only the submissions to this listed problem.", metavar="NAME")]


def backup(
    destination: Annotated[Path, argument("A new folder. To restore it, give it to --data.", "DIR")],
    data: Data = None,
) -> None:
    """Copy the database as it is at one moment, and check the copy."""
    from assay.service.database import FILE, data_folder
    from assay.service.maintenance import back_up

    count = back_up(folder := data_folder(data), destination)
    print(f"Copied {folder / FILE}, with {counted(count, 'submission')}, to {destination / FILE}.")


def prune(
    older_than: Annotated[float, option(None, "Their least age.", metavar="DAYS")],
    problem: Problem = None,
    boards: Annotated[bool, option(None, "Also those that are on a leaderboard.", "--boards")] = False,
    dry_run: Annotated[bool, option(None, "Only count them.", "--dry-run")] = False,
    data: Data = None,
) -> None:
    """Delete old submissions with their sources and verdicts, except those that boards and quotas need."""
    from assay.service import maintenance
    from assay.service.database import data_folder

    folder = data_folder(data)
    count = maintenance.prune(folder, older_than, problem=problem, boards=boards, dry_run=dry_run)
    print(f"{'Would delete' if dry_run else 'Deleted'} {counted(count, 'submission')} from {folder}.")


def export(
    kind: Annotated[Literal["json", "csv"], option(None, "JSON has whole verdicts.", "--format")] = "json",
    problem: Problem = None,
    entries: Annotated[Literal["all", "best"], option(None, "The best are those on a board.")] = "all",
    data: Data = None,
) -> None:
    """Print the submissions with their sources."""
    from assay.service.contest.export import submissions
    from assay.service.database import data_folder
    from assay.service.maintenance import opened

    with opened(data_folder(data), problem, salvage=True) as database:
        sys.stdout.buffer.writelines(submissions(database, kind, problem, entries))
