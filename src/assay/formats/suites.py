"""Reads and writes a suite's file, and finds a problem's suite in an audit's folder."""

import functools
import json
import os
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from assay.errors import UsageError
from assay.formats.documents import Document, parse_versioned_json, remedy, validate
from assay.formats.fingerprint import fingerprint
from assay.formats.sources import decode, is_present, read_at_most, read_source
from assay.problem import Problem
from assay.suite import MAX_CASES, Suite
from assay.text import listed

AUDIT_SUMMARY = "summary.json"
MAX_SUMMARY_BYTES = 1 << 30  # it holds the diff and the evidence of every mutant
_REWRITE = "Repeat the `assay audit` command, which writes it anew from the journal."


class _Strengthened(Document):
    file: str | None


class _AuditedProblem(Document):
    problem: str
    fingerprint: str = ""
    reason: str = ""
    strengthened: _Strengthened | None = None


class _AuditSummary(Document):
    """As much of it as names the suites."""

    schema_version: Literal[1] = Field(alias="schema")
    problems: list[_AuditedProblem]


def read_suite(path: Path) -> Suite:
    return validate(Suite, parse_versioned_json(read_source(path, "suite").text, str(path)), str(path))


def suite_for(place: Path, problem: Problem, problem_path: str) -> Suite:
    """`place` is a suite's file, or an audit's folder. A problem audited with several kernels gets all."""
    if not is_present(place, folder=True):
        with remedy("`assay audit` writes a suite."):
            return read_suite(place)
    audits = _audits_of(place, problem, problem_path)
    files = [each.strengthened.file for each in audits if each.strengthened and each.strengthened.file]
    if not files:
        why = audits[0].reason or "It found no case that would catch more than the problem's own tests."
        raise UsageError(f"The audit in {place} has no suite for {problem_path}. {why}")
    with remedy(_REWRITE):
        cases = {case.model_dump_json(): case for name in files for case in read_suite(place / name).cases}
    if len(cases) > MAX_CASES:
        raise UsageError(
            f"The suites of {problem_path} in {place} have more than {MAX_CASES} cases in all. "
            f"Give one of them: {listed(files)}."
        )
    return Suite(cases=tuple(cases.values()))


def suite_text(suite: Suite) -> str:
    """A case a line, for people to edit."""
    cases = (case.model_dump(mode="json", exclude_defaults=True) for case in suite.cases)
    lines = ",\n".join(f"  {json.dumps({'probe': 'stock', **case})}" for case in cases)
    return f'{{"schema": 1, "cases": [\n{lines}\n]}}\n'


def _audits_of(folder: Path, problem: Problem, problem_path: str) -> list[_AuditedProblem]:
    summary = folder / AUDIT_SUMMARY
    if not is_present(summary):
        raise UsageError(
            f"{folder} holds no finished audit: it has no {AUDIT_SUMMARY}. "
            "Give a suite's file, or the --out of an audit."
        )
    status = summary.stat()
    audited, own = _read_summary(summary.absolute(), status.st_size, status.st_mtime_ns), fingerprint(problem)
    if same := [each for each in audited if each.fingerprint == own]:
        return same
    named = [each for each in audited if _may_name(each.problem, problem_path)]
    if any(each.fingerprint for each in named):
        raise UsageError(
            f"{problem_path} differs from the {named[0].problem} that was audited in {folder}. "
            "Audit it again, or give the suite's own file."
        )
    if len({each.problem for each in named}) == 1:  # earlier versions stored only the path
        return named
    others = listed(list(dict.fromkeys(each.problem for each in audited))) or "no problem"
    raise UsageError(f"The audit in {folder} has no suite for {problem_path}. It covers {others}.")


def _may_name(stored: str, path: str) -> bool:
    """A stored path is as it was typed, in a folder that is not known."""
    parts = tuple(part for part in Path(os.path.normpath(stored)).parts if part != "..")
    return bool(parts) and Path(os.path.normpath(Path(path).absolute())).parts[-len(parts) :] == parts


@functools.lru_cache(maxsize=4)  # a batch asks for each of its jobs
def _read_summary(path: Path, size: int, modified_ns: int) -> list[_AuditedProblem]:
    text = decode(read_at_most(path, MAX_SUMMARY_BYTES, "audit's summary"))
    try:
        return _AuditSummary.model_validate_json(text).problems
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
        raise UsageError(
            f"{path} is not the summary of an audit that this Assay reads: {cause}. {_REWRITE}"
        ) from None
