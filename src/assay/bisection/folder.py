"""A search's output folder. It belongs to one source, one pair of commands and one set of limits."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from assay.bisection.report import Attempt, Bisection
from assay.errors import UsageError
from assay.storage.files import replace_file, replace_json
from assay.verdict import Note

REPORT = "report.json"
_ADVICE = "Choose another folder."


class SearchFolder:
    def __init__(self, path: Path, report: Bisection) -> None:
        self.path = path
        self.report = report
        self._earlier = _read(path)
        self._may_write = not (self._earlier and self._earlier.attempts)

    def resume(self) -> list[Attempt]:
        """The earlier attempts. Needs the report's hashes, and raises UsageError if they have changed."""
        if self._earlier and not self._may_write:
            # Assay's own hash may differ: an attempt is only reused for the very text that it compiled.
            now, before = dict(self.report.sha256), self._earlier.sha256.model_dump(exclude={"assay"})
            if what := " and the ".join(name for name, digest in before.items() if digest != now[name]):
                raise UsageError(f"{self.path} holds a search that differs in the {what}. {_ADVICE}")
            self._may_write = True
            self.update(attempts=self._earlier.attempts)
        return list(self.report.attempts)

    def update(self, **changes: Any) -> None:
        self.report = self.report.model_copy(update=changes)
        if self._may_write:
            replace_json(self.path / REPORT, self.report)

    def warn(self, name: str, message: str) -> None:
        self.update(warnings=(*self.report.warnings, Note(id=name, message=message)))

    def write(self, name: str, text: str) -> Path:
        replace_file(self.path / name, [text.encode(errors="surrogateescape")])
        return self.path / name


def _read(folder: Path) -> Bisection | None:
    if all(each.name == f".{REPORT}.draft" for each in folder.iterdir()):
        return None
    with suppress(OSError, ValueError, RecursionError):
        fields = json.loads((folder / REPORT).read_bytes())
        if isinstance(fields, dict) and fields.get("kind") == "bisection":
            return Bisection.model_validate(fields)
    if (folder / REPORT).exists():
        raise UsageError(
            f"{folder / REPORT} is damaged, or no search by this version of Assay wrote it. "
            "Remove the folder to search anew, or choose another folder."
        )
    raise UsageError(f"{folder} holds files that no search by this version of Assay wrote. {_ADVICE}")
