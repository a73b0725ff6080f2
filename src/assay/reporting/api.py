"""`assay.report`: the scores of a run, as data and as files."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from assay.baselines.folder import read_baselines
from assay.batch.results import RESULTS
from assay.compiler_baseline import Baseline
from assay.errors import UsageError
from assay.formats.sources import is_present
from assay.reporting import baseline_page
from assay.reporting.baseline_scores import by_kind
from assay.reporting.comparison import compare
from assay.reporting.groups import check_keys
from assay.reporting.page import as_html
from assay.reporting.samples import Run
from assay.reporting.scores import Report, score, score_groups
from assay.reporting.spreadsheet import as_csv, comparison_as_csv
from assay.text import encodable

_PAGE, _CSV, _JSON, _CHANGES = "report.html", "report.csv", "report.json", "comparison.csv"
_MOST_NAME_CHARACTERS = 60  # of up to four bytes each


def report(
    run: str | os.PathLike[str],
    *,
    against: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    by: str | Sequence[str] = (),
) -> Report:
    """Score a run's folder, which may still be in progress, beside the run `against` if that is given.

    `by` names keys of the jobs or the verdicts. Each combination of their values gets scores of its own.
    Writes report.html, report.csv and report.json to `out`, by default the run's folder. Two runs get a
    folder inside the first's, and comparison.csv too. A server's folder is read as a run, and a folder of
    `assay.baseline` gives the distributions of the compilers' speed-ups.
    """
    keys = [by] if isinstance(by, str) else by
    if not (isinstance(keys, Sequence) and all(isinstance(key, str) for key in keys)):
        raise UsageError(f"by must be the name of a key, or a list of names, not {by!r:.80}.")
    sources = [Path(each) for each in (run, against) if each is not None]
    folder = _out_folder(sources, None if out is None else Path(out))
    for source in sources:
        if baselines := [] if is_present(source / RESULTS) else read_baselines(source):
            if against is not None:
                raise UsageError(f"{source} holds baselines, and only runs can be put side by side.")
            if keys:
                raise UsageError(f"{source} holds baselines, and only a run can be grouped with --by.")
            return _report_baselines(baselines, folder)
    with _no_garbage_collection():
        return _report_runs(list(map(Run.read, sources)), keys, folder)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Verdicts hold no cycles, and searching millions of their parts for some would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _out_folder(sources: Sequence[Path], out: Path | None) -> Path:
    """A comparison never takes the place of either run's own report, or of one with a third run."""
    folder = out or sources[0]
    if len(sources) == 2:
        first, second = (Path(os.path.realpath(each)) for each in sources)
        if other := {second: first, first: second}.get(Path(os.path.realpath(folder))):
            own_parts = other.relative_to(os.path.commonpath([first, second])).parts or (other.name,)
            return folder / f"against-{'-'.join(own_parts)[-_MOST_NAME_CHARACTERS:]}"
    return folder


def _report_baselines(baselines: Sequence[Baseline], folder: Path) -> Report:
    found = Report(runs=(), baselines=tuple(by_kind(baselines)), files=_paths(folder))
    contents = {
        _PAGE: baseline_page.as_html(found.baselines, baselines),
        _CSV: baseline_page.as_csv(baselines),
    }
    _write(folder, found, contents)
    return found


def _report_runs(runs: Sequence[Run], keys: Sequence[str], folder: Path) -> Report:
    check_keys(runs, keys)
    found = Report(
        runs=tuple(map(score, runs)),
        comparison=compare(runs[0], runs[1], keys, encodable(str(folder / _CHANGES))) if runs[1:] else None,
        files=_paths(folder),
        groups=tuple(group for each in runs if keys for group in score_groups(each, keys)),
    )
    changes = {_CHANGES: comparison_as_csv(found.comparison)} if found.comparison else {}
    _write(folder, found, {_PAGE: as_html(found, runs), _CSV: as_csv(runs), **changes})
    return found


def _paths(folder: Path) -> tuple[str, ...]:
    return tuple(encodable(str(folder / name)) for name in (_PAGE, _CSV, _JSON))


def _write(folder: Path, found: Report, contents: dict[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in (contents | {_JSON: found.to_json(indent=1).encode() + b"\n"}).items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Name another with --out.") from None
