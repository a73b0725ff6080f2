"""One listed problem, as it is read from the operator's folder, from the examples or from a request."""

from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

from assay.formats import open_problem, sealed
from assay.formats.sources import is_present, read_source
from assay.judging.job import Job
from assay.judging.options import Options
from assay.remote.contest import NewProblem
from assay.service.keys import ADMINISTRATORS
from assay.service.problems.checking import check_syntax
from assay.service.problems.statements import Description, describe
from assay.service.problems.templates import JobTemplate, edition_of

HIDDEN_FOLDER = "hidden"
_STATEMENT_FILES = ("statement.md", "problem.md")
_EXAMPLES = resources.files("assay.service") / "examples"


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


@dataclass
class Listing:
    name: str
    public: Version
    description: Description
    hidden: Version | None = None
    has_hidden_folder: bool = False
    is_added: bool = False

    def hidden_version(self, text: str) -> Version:
        return Version(JobTemplate.of_text(text, self.public.template.options, ADMINISTRATORS))


def from_request(new: NewProblem) -> Listing:
    public = Version(JobTemplate.of_text(new.text, new.options.to_options(), ADMINISTRATORS))
    return Listing(new.name, public, describe(public.problem, new.statement, new.starter), is_added=True)


def from_file(path: Path, options: Options) -> Listing:
    public = Version(JobTemplate(open_problem(path), options))
    return Listing(path.stem, public, describe(public.problem, _first_text(path.with_suffix(".md"))))


def from_folder(folder: Path, options: Options) -> Listing:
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
    return Listing(folder.name, public, description, private, has_hidden_folder=has_hidden)


def example_names() -> list[str]:
    return sorted({file.name.partition(".")[0] for file in _EXAMPLES.iterdir()})


def from_example(name: str, options: Options) -> Listing:
    text, starter = ((_EXAMPLES / f"{name}.{part}.txt").read_text("utf-8") for part in ("problem", "starter"))
    public = Version(JobTemplate.of_text(text, options, None))
    return Listing(name, public, describe(public.problem, starter=starter))


def _first_text(*paths: Path) -> str:
    return next((read_source(path, "file").text for path in paths if is_present(path)), "")
