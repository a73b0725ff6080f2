"""The listed problems: the operator's folders, the bundled examples, and those added through the API."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from assay.errors import UsageError
from assay.formats import open_problem
from assay.formats.flashinfer_trace import sealed
from assay.formats.reading import InputFile
from assay.formats.sources import is_present, read_source, source_from_text
from assay.judging.job import Job
from assay.judging.options import Options
from assay.problem import Source
from assay.remote.protocol import NAME, ListedProblem, NewProblem, ProblemDetails, RequestOptions
from assay.service.database import Database
from assay.service.refusals import Conflict, NotFound
from assay.verdict import CHECKS_VERSION

_LOG = logging.getLogger("assay")
_NO_CANDIDATE = Source(name="candidate.py", text="")
_ADMINISTRATORS = "the administrators"  # no key can have this name


@dataclass(frozen=True)
class Offer:
    """A problem with its options, which lacks only a candidate."""

    problem: InputFile
    settings: Options
    starter: str = ""
    untrusted_owner: str | None = None

    @classmethod
    def of_text(cls, text: str, settings: Options, untrusted_owner: str | None, starter: str = "") -> "Offer":
        return cls(
            InputFile(source_from_text(text, "problem.py", "problem")), settings, starter, untrusted_owner
        )

    def job(self, candidate: Source = _NO_CANDIDATE, seed: str | None = None) -> Job:
        job = Job.from_given(self.problem, InputFile(candidate), self.settings, seed)
        return job.model_copy(update={"untrusted_owner": self.untrusted_owner})


def edition(job: Job) -> str:
    """Changes with all that makes speed-ups incomparable, or lets other candidates pass."""
    terms = {
        "problem": {"source", "workloads", "selection"},
        "baseline": True,
        "suite_cases": True,
        "options": Options.model_fields.keys() - {"target", "suite", "timeout", "time_budget"},
    }
    unnamed = job.model_copy(update={"options": without_paths(job.options)})
    text = unnamed.model_dump_json(include=terms, exclude_defaults=True)  # type: ignore[arg-type]
    return hashlib.sha256(f"{CHECKS_VERSION} {text}".encode()).hexdigest()


def without_paths(settings: Options) -> Options:
    baseline = "sealed" if settings.sealed_baseline else settings.baseline
    return settings.model_copy(update={"baseline": baseline, "suite": settings.suite and "hidden"})


class Catalogue:
    def __init__(self, database: Database, folders: Sequence[Path], settings: Options) -> None:
        """`settings` hold for the folders' problems, or else the examples."""
        self._database = database
        self._offers: dict[str, tuple[ListedProblem, Offer]] = {}
        self._added: set[str] = set()
        for folder in folders:
            self._list_folder(folder, settings)
        for name, offer in () if folders else _examples(settings):
            self._list_or_warn(name, offer)
        for name, body in database.read("SELECT name, body FROM problems ORDER BY name"):
            if self._list_or_warn(name, _offer_of(NewProblem.model_validate_json(body))):
                self._added.add(name)

    def listed(self) -> list[ListedProblem]:
        return [listed for listed, _ in self._offers.copy().values()]

    def offer(self, name: str) -> Offer:
        return self._find(name)[1]

    def details(self, name: str) -> ProblemDetails:
        listed, offer = self._find(name)
        shown = {"text": offer.problem.source.text, "starter": offer.starter}
        return ProblemDetails(**dict(listed), **shown, options=RequestOptions.of(offer.settings))

    def add(self, new: NewProblem) -> None:
        offer = _offer_of(new)
        listed = self._describe(new.name, offer)
        try:
            with self._database.writing() as connection:
                connection.execute("INSERT INTO problems VALUES (?, ?)", (new.name, new.model_dump_json()))
        except sqlite3.IntegrityError:
            raise Conflict(f"There is a problem named {new.name} already.") from None
        self._added.add(new.name)
        self._offers[new.name] = listed, offer

    def remove(self, name: str) -> None:
        """Submissions to it keep their verdicts, and those that wait still get one."""
        self._find(name)
        if name not in self._added:
            raise Conflict(f"{name} was not added through the API, so it cannot be removed through it.")
        with self._database.writing() as connection:
            self._offers.pop(name, None)
            connection.execute("DELETE FROM problems WHERE name = ?", (name,))

    def _find(self, name: str) -> tuple[ListedProblem, Offer]:
        if found := self._offers.get(name):
            return found
        raise NotFound(f"There is no listed problem named {name}.")

    def _describe(self, name: str, offer: Offer) -> ListedProblem:
        if name in self._offers:
            raise Conflict(f"There is a problem named {name} already.")
        if not NAME.fullmatch(name):
            raise UsageError("A name has up to 100 letters, digits and _.+-.")
        return ListedProblem(name=name, format=offer.job().problem.format)

    def _list_or_warn(self, name: str, offer: Offer) -> bool:
        try:
            self._offers[name] = self._describe(name, offer), offer
        except UsageError as error:
            _LOG.warning("%r is not listed. %s", name, error)
            return False
        return True

    def _list_folder(self, folder: Path, settings: Options) -> None:
        try:
            paths = sorted(path for path in folder.absolute().iterdir() if path.name[0] not in "._")
        except OSError as error:
            raise UsageError(f"Cannot read the folder of problems {folder}: {error.strerror}.") from None
        before = len(self._offers)
        for path in paths:
            try:
                if is_present(path, folder=True):
                    self._list_or_warn(path.name, _offer_in(path, settings))
                elif path.suffix in (".py", ".c"):
                    self._list_or_warn(path.stem, Offer(open_problem(path), settings))
            except UsageError as error:
                _LOG.warning("%r is not listed. %s", path.name, error)
        if len(self._offers) == before:
            raise UsageError(
                f"{folder} holds no problem. Each is a .py or .c file or a folder, directly in it."
            )


def _offer_of(new: NewProblem) -> Offer:
    return Offer.of_text(new.text, new.options.settings(), _ADMINISTRATORS, new.starter)


def _offer_in(folder: Path, settings: Options) -> Offer:
    if is_present(folder / sealed.MANIFEST):
        settings = settings.model_copy(update={"baseline": str(folder)})
    starter = next((read_source(path, "starter").text for path in sorted(folder.glob("starter.*"))), "")
    return Offer(open_problem(folder), settings, starter)


def _examples(settings: Options) -> Iterator[tuple[str, Offer]]:
    folder = resources.files(__package__) / "examples"
    for name in sorted({file.name.partition(".")[0] for file in folder.iterdir()}):
        problem, starter = (
            (folder / f"{name}.{part}.txt").read_text("utf-8") for part in ("problem", "starter")
        )
        yield name, Offer.of_text(problem, settings, None, starter)
