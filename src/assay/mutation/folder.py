"""The files that an audit leaves for people and programs."""

import re
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import jinja2

from assay.campaign.files import replace_file
from assay.errors import UsageError
from assay.formats.suites import suite_text
from assay.mutation.findings import JOURNAL
from assay.mutation.scoring import SUITES_FOLDER
from assay.mutation.summary import Audit
from assay.suite import Suite
from assay.text import counted, one_line, printable

SUMMARY, TEXT, PAGE = "summary.json", "summary.md", "audit.html"
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$@]|:(?=//)")


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    for name in () if (folder / JOURNAL).exists() else (SUMMARY, TEXT, PAGE, "suite.json", SUITES_FOLDER):
        if (folder / name).exists():
            raise UsageError(f"{folder / name} is no audit's, and would be replaced. Choose another folder.")


def write(folder: Path, audit: Audit) -> None:
    for name, text in _files(audit):
        replace_file(folder / name, [text.encode()])


def _files(audit: Audit) -> Iterator[tuple[str, str]]:
    for found in (problem.strengthened for problem in audit.problems):
        if found and found.file:
            yield found.file, suite_text(Suite(cases=found.cases))
    yield TEXT, _rendered("summary.md.jinja", audit, is_html=False)
    yield PAGE, _rendered("page.html", audit, is_html=True)
    yield SUMMARY, audit.to_json(indent=1) + "\n"


def _rendered(template: str, audit: Audit, *, is_html: bool) -> str:
    environment = jinja2.Environment(
        autoescape=is_html,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"counted": counted, "text": _as_markdown_text, "fenced": _fenced}
    source = resources.files(__package__).joinpath(template).read_text(encoding="utf-8")
    return environment.from_string(source).render(audit=audit)


def _as_markdown_text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(str(value)))


def _fenced(diff: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", diff)))
    return f"{fence}diff\n{diff}\n{fence}"
