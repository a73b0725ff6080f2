"""One listed problem, as it is read from the operator's folder, from the examples or from a request."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

from assay.errors import UsageError
from assay.formats import open_problem, sealed
from assay.formats.sources import is_present, read_source
from assay.judging.job import Job
from assay.judging.options import Options
from assay.remote.contest import NewProblem
from assay.service.keys import ADMINISTRATORS
from assay.service.problems.checking import Finding, check_syntax
from assay.service.problems.statements import Description, describe
from assay.service.problems.templates import JobTemplate, edition_of

HIDDEN_FOLDER = "hidden"
_STATEMENT_FILES = ("statement.md", "problem.md")
_EXAMPLES = resources.files("assay.service") / "examples"
_LOG = logging.getLogger("assay")
_UNREADABLE = Finding("broken", "Its files cannot be read. The server's log has the cause.")
"""The cause may name a path, or quote the hidden version."""


class Version:
    """A problem's public version, or its hidden one."""

    def __init__(self, template: JobTemplate) -> None:
        """Raises UsageError if it cannot be read."""
        self.template = template
        job = self.read()
        self.problem = job.problem
        self.finding = check_syntax(job)

    def read(self) -> Job:
        """A job with a new seed and no candidate. Files beside the problem's may have changed its edition."""
        job = self.template.job()
        self.edition = edition_of(job)
        return job

    def differs_from(self, other: "Version | None") -> bool:
        return not other or (self.problem, self.template.hide) != (other.problem, other.template.hide)


@dataclass
class Listing:
    name: str
    public: Version
    description: Description
    hidden: Version | None = None
    has_hidden_folder: bool = False
    is_added: bool = False
    read_again: Callable[[], "Listing"] | None = None
    """Set if it lies in the operator's files."""
    is_unreadable: bool = False

    def reload(self) -> bool:
        """Takes over what has changed in its files. Returns whether there is a new version to check."""
        if not self.read_again:
            return False
        try:
            new = self.read_again()
        except UsageError as error:
            if not self.is_unreadable:
                _LOG.warning("%s cannot be read any more. %s", self.name, error)
            self.public.finding, self.is_unreadable = _UNREADABLE, True
            return False
        before = self.public, self.hidden
        if self.is_unreadable or new.public.differs_from(self.public):
            self.public = new.public
        if new.hidden.differs_from(self.hidden) if new.hidden else self.has_hidden_folder:
            self.hidden = new.hidden
        self.description, self.has_hidden_folder = new.description, new.has_hidden_folder
        self.is_unreadable = False
        return (self.public, self.hidden) != before

    def hidden_version(self, text: str) -> Version:
        return Version(JobTemplate.of_text(text, self.public.template.options, ADMINISTRATORS))


def from_request(new: NewProblem) -> Listing:
    public = Version(JobTemplate.of_text(new.text, new.options.to_options(), ADMINISTRATORS))
    return Listing(new.name, public, describe(public.problem, new.statement, new.starter), is_added=True)


def from_file(path: Path, options: Options) -> Listing:
    public = Version(JobTemplate(open_problem(path), options))
    description = describe(public.problem, _first_text(path.with_suffix(".md")))
    return Listing(path.stem, public, description, read_again=functools.partial(from_file, path, options))


def from_folder(folder: Path, options: Options) -> Listing:
    again = functools.partial(from_folder, folder, options)
    if is_present(folder / sealed.MANIFEST):
        options = options.model_copy(update={"baseline": str(folder)})
    hidden = folder / HIDDEN_FOLDER
    has_hidden = is_present(hidden, folder=True)
    public = Version(JobTemplate(open_problem(folder), options, hide=(hidden,) * has_hidden))
    starters = sorted(folder.glob("starter.*"))
    statement = _first_text(*(folder / name for name in _STATEMENT_FILES))
    description = describe(public.problem, statement, _first_text(*starters))
    if starters:
        description = replace(description, candidate_file=f"candidate{starters[0].suffix}")
    private = Version(JobTemplate(open_problem(hidden), options)) if has_hidden else None
    return Listing(folder.name, public, description, private, has_hidden_folder=has_hidden, read_again=again)


def example_names() -> list[str]:
    return sorted({file.name.partition(".")[0] for file in _EXAMPLES.iterdir()})


def from_example(name: str, options: Options) -> Listing:
    text, starter = ((_EXAMPLES / f"{name}.{part}.txt").read_text("utf-8") for part in ("problem", "starter"))
    public = Version(JobTemplate.of_text(text, options, None))
    return Listing(name, public, describe(public.problem, starter=starter))


def _first_text(*paths: Path) -> str:
    return next((read_source(path, "file").text for path in paths if is_present(path)), "")
