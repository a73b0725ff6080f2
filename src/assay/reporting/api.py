"""`assay.report`: the scores of a run, as data and as files."""

import os
from collections.abc import Sequence
from pathlib import Path

from assay.baselines.folder import read_baselines
from assay.batch.results import RESULTS
from assay.errors import UsageError
from assay.formats.sources import is_present
from assay.reporting import baseline_page
from assay.reporting.baseline_scores import by_kind
from assay.reporting.groups import check_keys
from assay.reporting.page import as_html
from assay.reporting.samples import Run
from assay.reporting.scores import Report, compare, score, score_groups
from assay.reporting.spreadsheet import as_csv
from assay.text import encodable


def report(
    run: str | os.PathLike[str],
    *,
    against: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    by: str | Sequence[str] = (),
) -> Report:
    """Score a run's folder, which may still be in progress, beside the run `against` if that is given.

    `by` names keys of the jobs or the verdicts. Each combination of their values gets scores of its own.
    Writes report.html, report.csv and report.json to `out`, by default the first run's folder.
    A folder of `assay.baseline` gives the distributions of the compilers' speed-ups.
    """
    keys = [by] if isinstance(by, str) else by
    if not (isinstance(keys, Sequence) and all(isinstance(key, str) for key in keys)):
        raise UsageError(f"by must be the name of a key, or a list of names, not {by!r:.80}.")
    folder = Path(run if out is None else out)
    paths = [folder / f"report.{suffix}" for suffix in ("html", "csv", "json")]
    files = tuple(encodable(str(path)) for path in paths)
    if baselines := [] if is_present(Path(run) / RESULTS) else read_baselines(Path(run)):
        if against is not None:
            raise UsageError(f"{run} holds baselines, and only runs can be put side by side.")
        if keys:
            raise UsageError(f"{run} holds baselines, and only a run can be grouped with --by.")
        found = Report(runs=(), baselines=tuple(by_kind(baselines)), files=files)
        pages = baseline_page.as_html(found.baselines, baselines), baseline_page.as_csv(baselines)
    else:
        runs = [Run.read(Path(each)) for each in (run, against) if each is not None]
        check_keys(runs, keys)
        found = Report(
            runs=tuple(map(score, runs)),
            comparison=compare(*runs) if runs[1:] else None,
            files=files,
            groups=tuple(group for each in runs if keys for group in score_groups(each, keys)),
        )
        pages = as_html(found, runs), as_csv(runs)
    contents = *pages, found.to_json(indent=1).encode() + b"\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Name another with --out.") from None
    return found
