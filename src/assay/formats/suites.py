"""Reads and writes a suite's file."""

import json
from pathlib import Path

from assay.formats.documents import parse_versioned_json, validate
from assay.formats.sources import read_source
from assay.suite import Suite


def read_suite(path: Path) -> Suite:
    return validate(Suite, parse_versioned_json(read_source(path, "suite").text, str(path)), str(path))


def suite_text(suite: Suite) -> str:
    """A case a line, for people to edit."""
    cases = (case.model_dump(mode="json", exclude_defaults=True) for case in suite.cases)
    lines = ",\n".join(f"  {json.dumps({'probe': 'stock', **case})}" for case in cases)
    return f'{{"schema": 1, "cases": [\n{lines}\n]}}\n'
