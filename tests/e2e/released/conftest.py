import shutil

import pytest

import assay

from .harness import PROJECT, STORED, read_json


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test works in its own copy of the user's folder, with what the release stored there."""
    folder = shutil.copytree(PROJECT, tmp_path / "project")
    shutil.copytree(STORED, folder / "stored", ignore=shutil.ignore_patterns("surface", "http"))
    monkeypatch.chdir(folder)


@pytest.fixture(scope="session")
def same_checks():
    """False once `checks_version` has risen. Stored verdicts must then still open, but no longer count."""
    current = assay.Verdict(status="accepted", target="cpu", rules="strict", seed=None, hashes={})
    return current.checks_version == read_json(STORED / "verdict.json")["checks_version"]
