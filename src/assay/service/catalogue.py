"""The listed problems: the operator's folders, the bundled examples, and those added through the API."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from assay.errors import UsageError
from assay.formats import open_problem, sealed
from assay.formats.reading import InputFile
from assay.formats.sources import is_present, read_source, source_from_text
from assay.judging.job import Job
from assay.judging.options import Options
from assay.problem import Source
from assay.remote.protocol import NAME, ListedProblem, ListedProblemDetails, NewProblem, RequestOptions
from assay.service.database import Database
from assay.service.errors import Conflict, NotFound
from assay.verdict import CHECKS_VERSION

_LOG = logging.getLogger("assay")
_NO_CANDIDATE = Source(name="candidate.py", text="")
_ADMINISTRATORS = "the administrators"  # no key can have this name


@dataclass(frozen=True)
class JobTemplate:
    """A problem with its options, which lacks only a candidate."""

    problem: InputFile
    options: Options
    starter: str = ""
    untrusted_owner: str | None = None

    @classmethod
    def of_text(
        cls, text: str, options: Options, untrusted_owner: str | None, starter: str = ""
    ) -> "JobTemplate":
        source = source_from_text(text, "problem.py", "problem")
        return cls(InputFile(source, origin="client"), options, starter, untrusted_owner)

    def job(self, candidate: Source = _NO_CANDIDATE, seed: str | None = None) -> Job:
        job = Job.from_inputs(self.problem, InputFile(candidate, origin="client"), self.options, seed)
        return job.model_copy(update={"untrusted_owner": self.untrusted_owner})


def problem_version(job: Job) -> str:
    """A hash of all that makes speed-ups incomparable, or lets other candidates pass."""
    relevant = {
        "problem": {"source", "workloads", "selection"},
        "baseline": True,
        "suite_cases": True,
        "options": Options.model_fields.keys() - {"target", "suite", "timeout", "time_budget"},
    }
    unnamed = job.model_copy(update={"options": without_paths(job.options)})
    text = unnamed.model_dump_json(include=relevant, exclude_defaults=True)  # type: ignore[arg-type]
    return hashlib.sha256(f"{CHECKS_VERSION} {text}".encode()).hexdigest()


def without_paths(options: Options) -> Options:
    baseline = "sealed" if options.baseline_path else options.baseline
    shown = {"include": ["hidden"] * len(options.include), "env": options.variable_names}
    return options.model_copy(update={"baseline": baseline, "suite": options.suite and "hidden", **shown})


class Catalogue:
    def __init__(self, database: Database, folders: Sequence[Path], options: Options) -> None:
        """`options` hold for the folders' problems, or else the examples."""
        self._database = database
        self._templates: dict[str, tuple[ListedProblem, JobTemplate]] = {}
        self._added: set[str] = set()
        for folder in folders:
            self._list_folder(folder, options)
        for name, template in () if folders else _examples(options):
            self._list_or_warn(name, template)
        for name, body in database.read("SELECT name, body FROM problems ORDER BY name"):
            if self._list_or_warn(name, _template_of(NewProblem.model_validate_json(body))):
                self._added.add(name)

    def listed(self) -> list[ListedProblem]:
        return [listed for listed, _ in self._templates.copy().values()]

    def template(self, name: str) -> JobTemplate:
        return self._find(name)[1]

    def details(self, name: str) -> ListedProblemDetails:
        listed, template = self._find(name)
        shown = {"text": template.problem.source.text, "starter": template.starter}
        return ListedProblemDetails(**dict(listed), **shown, options=RequestOptions.of(template.options))

    def add(self, new: NewProblem) -> None:
        template = _template_of(new)
        listed = self._describe(new.name, template)
        try:
            with self._database.writing() as connection:
                connection.execute("INSERT INTO problems VALUES (?, ?)", (new.name, new.model_dump_json()))
        except sqlite3.IntegrityError:
            raise Conflict(f"There is a problem named {new.name} already.") from None
        self._added.add(new.name)
        self._templates[new.name] = listed, template

    def remove(self, name: str) -> None:
        """Submissions to it keep their verdicts, and those that wait still get one."""
        self._find(name)
        if name not in self._added:
            raise Conflict(f"{name} was not added through the API, so it cannot be removed through it.")
        with self._database.writing() as connection:
            self._templates.pop(name, None)
            connection.execute("DELETE FROM problems WHERE name = ?", (name,))

    def _find(self, name: str) -> tuple[ListedProblem, JobTemplate]:
        if found := self._templates.get(name):
            return found
        raise NotFound(f"There is no listed problem named {name}.")

    def _describe(self, name: str, template: JobTemplate) -> ListedProblem:
        if name in self._templates:
            raise Conflict(f"There is a problem named {name} already.")
        if not NAME.fullmatch(name):
            raise UsageError("A name has up to 100 letters, digits and _.+-.")
        return ListedProblem(name=name, format=template.job().problem.format)

    def _list_or_warn(self, name: str, template: JobTemplate) -> bool:
        try:
            self._templates[name] = self._describe(name, template), template
        except UsageError as error:
            _LOG.warning("%r is not listed. %s", name, error)
            return False
        return True

    def _list_folder(self, folder: Path, options: Options) -> None:
        try:
            paths = sorted(path for path in folder.absolute().iterdir() if path.name[0] not in "._")
        except OSError as error:
            raise UsageError(f"Cannot read the folder of problems {folder}: {error.strerror}.") from None
        before = len(self._templates)
        for path in paths:
            try:
                if is_present(path, folder=True):
                    self._list_or_warn(path.name, _template_in(path, options))
                elif path.suffix in (".py", ".c"):
                    self._list_or_warn(path.stem, JobTemplate(open_problem(path), options))
            except UsageError as error:
                _LOG.warning("%r is not listed. %s", path.name, error)
        if len(self._templates) == before:
            raise UsageError(
                f"{folder} holds no problem. Each is a .py or .c file or a folder, directly in it."
            )


def _template_of(new: NewProblem) -> JobTemplate:
    return JobTemplate.of_text(new.text, new.options.to_options(), _ADMINISTRATORS, new.starter)


def _template_in(folder: Path, options: Options) -> JobTemplate:
    if is_present(folder / sealed.MANIFEST):
        options = options.model_copy(update={"baseline": str(folder)})
    starter = next((read_source(path, "starter").text for path in sorted(folder.glob("starter.*"))), "")
    return JobTemplate(open_problem(folder), options, starter)


def _examples(options: Options) -> Iterator[tuple[str, JobTemplate]]:
    folder = resources.files(__package__) / "examples"
    for name in sorted({file.name.partition(".")[0] for file in folder.iterdir()}):
        problem, starter = (
            (folder / f"{name}.{part}.txt").read_text("utf-8") for part in ("problem", "starter")
        )
        yield name, JobTemplate.of_text(problem, options, None, starter)
