"""A search's folder. It belongs to one source, one pair of toolchains and one set of limits."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from assay.bisection.report import Attempt, Bisection
from assay.errors import UsageError
from assay.storage.files import replace_file
from assay.verdict import Note

REPORT = "report.json"
_OTHER = "Choose another folder."


class Folder:
    def __init__(self, path: Path, report: Bisection) -> None:
        self.path = path
        self.report = report
        self._earlier = _read(path)
        self._is_ours = not (self._earlier and self._earlier.attempts)

    def resume(self) -> list[Attempt]:
        """Once the report has its hashes. Raises UsageError if the folder is another search's."""
        if self._earlier and not self._is_ours:
            now = dict(self.report.sha256)
            if changed := [name for name, digest in self._earlier.sha256 if digest != now[name]]:
                what = " and the ".join(changed).replace("assay", "version of Assay")
                raise UsageError(f"{self.path} holds a search that differs in the {what}. {_OTHER}")
            self._is_ours = True
            self.update(attempts=self._earlier.attempts)
        return list(self.report.attempts)

    def update(self, **changes: Any) -> None:
        self.report = self.report.model_copy(update=changes)
        if self._is_ours:
            self.write(REPORT, self.report.to_json(indent=1) + "\n")

    def warn(self, name: str, message: str) -> None:
        self.update(warnings=(*self.report.warnings, Note(id=name, message=message)))

    def write(self, name: str, text: str) -> Path:
        replace_file(self.path / name, [text.encode(errors="surrogateescape")])
        return self.path / name


def _read(folder: Path) -> Bisection | None:
    if all(each.name == f".{REPORT}.draft" for each in folder.iterdir()):
        return None
    try:
        fields = json.loads((folder / REPORT).read_bytes())
        if isinstance(fields, dict) and fields.get("kind") == "bisection":
            return Bisection.model_validate(fields)
    except (OSError, ValueError, RecursionError, ValidationError):
        pass
    raise UsageError(f"{folder} holds files that no search by this version of Assay wrote. {_OTHER}")
