"""The files that an audit leaves for people and programs."""

import re
from collections.abc import Iterator
from pathlib import Path

from assay.errors import UsageError
from assay.formats.suites import AUDIT_SUMMARY, suite_text
from assay.mutation.journal import JOURNAL
from assay.mutation.scoring import SUITES_FOLDER
from assay.mutation.summary import Audit
from assay.storage.files import replace_file
from assay.suite import Suite
from assay.templates import Filters, offline_page, template
from assay.text import one_line

SUMMARY, TEXT, PAGE = AUDIT_SUMMARY, "summary.md", "audit.html"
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
    for name, content in _files(audit):
        replace_file(folder / name, [content])


def _files(audit: Audit) -> Iterator[tuple[str, bytes]]:
    for found in (problem.strengthened for problem in audit.problems):
        if found and found.file:
            yield found.file, suite_text(Suite(cases=found.cases)).encode()
    filters: Filters = {"text": _as_markdown_text, "fenced": _fenced}
    yield TEXT, template(__package__, "summary.md.jinja", filters).render(audit=audit).encode()
    yield PAGE, offline_page(__package__, "page.html", {}, audit=audit)
    yield SUMMARY, audit.to_json(indent=1).encode() + b"\n"


def _as_markdown_text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(str(value)))


def _fenced(diff: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", diff)))
    return f"{fence}diff\n{diff}\n{fence}"
