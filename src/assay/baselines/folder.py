"""A folder of compiler baselines, with one JSON file for each variant."""

from pathlib import Path

from assay.compiler_baseline import Baseline
from assay.errors import UsageError
from assay.formats.cfunction import library
from assay.formats.documents import parse_versioned_json, remedy, validate
from assay.formats.sources import is_present, read_source
from assay.storage.files import replace_json


def path_of(folder: Path, variant: str) -> Path:
    return folder / f"{variant}.json"


def read_baseline(path: Path, advice: str) -> Baseline | None:
    """None if there is no such file. Raises UsageError if the file is not a baseline."""
    if not is_present(path):
        return None
    with remedy(advice):
        fields = parse_versioned_json(read_source(path, "baseline").text, str(path))
        return validate(Baseline, fields, str(path))


def read_baselines(folder: Path) -> list[Baseline]:
    """In the order of the problem library's variants."""
    advice = "Remove that file, and `assay baseline` measures its variant again."
    return list(filter(None, (read_baseline(path_of(folder, name), advice) for name in library.variants())))


def write_baseline(folder: Path, baseline: Baseline) -> None:
    replace_json(path_of(folder, baseline.variant), baseline)


def kept(folder: Path, variant: str, cpu: str) -> Baseline | None:
    """The baseline that an earlier run stored, if any. Raises UsageError if it must not be replaced."""
    path = path_of(folder, variant)
    found = read_baseline(path, "Remove that file, or choose another folder.")
    if found and found.cpu != cpu:
        raise UsageError(f"{path} is for {found.cpu:.40}. Give each --cpu a folder of its own.")
    return found
