import os
import sqlite3
from contextlib import closing

import pytest
from support.judging import run_command
from support.servers import ThreadServer, refusal

import assay
from assay.errors import MachineError
from assay.remote.connection import Connection
from assay.service import api as service
from assay.service.database import Database
from assay.service.keys import Keys


def test_the_command_makes_lists_and_revokes_keys_of_a_running_server(server):
    def keys(*arguments):
        done = run_command("keys", *arguments, "--data", server.data)
        return done.stdout if done.returncode == 0 else done.stderr

    server.keys["dee"] = keys("add", "dee", "--role", "contestant").strip()
    dee = server.api("dee")
    assert dee.get("/v1/server").json()["role"] == "contestant"
    assert "has a key already" in keys("add", "dee")
    assert "dee" in keys("list") and keys("revoke", "dee") == ""
    refusal(dee.get("/v1/server"), 401)


def test_revoking_the_last_key_does_not_open_the_server(tmp_path):
    with closing(Database(tmp_path)) as database:
        keys = Keys(database)
        assert keys.caller("").role == "admin"
        keys.add("only", "client")
        keys.revoke("only")
        with pytest.raises(assay.UsageError, match="needs an API key"):
            keys.caller("")


def test_it_refuses_to_start_where_that_would_be_unsafe(tmp_path, monkeypatch):
    class Bound:
        """Stands in for a socket that others could reach."""

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def getsockname(self):
            return "0.0.0.0", 1

    with pytest.raises(assay.UsageError, match="needs API keys"):
        assay.serve(port=0, data=tmp_path, allow_hosts=["judge.test"])
    monkeypatch.setattr(service, "_bind", lambda *_: Bound())
    with pytest.raises(assay.UsageError, match="needs API keys"):
        assay.serve(host="0.0.0.0", data=tmp_path)
    with closing(Database(tmp_path)) as database:
        Keys(database).add("someone", "client")
    monkeypatch.setattr(service, "layers_in_force", lambda: ("resource-limits", "seccomp"))
    with pytest.raises(MachineError, match="lacks mount-namespace or landlock"):
        assay.serve(host="0.0.0.0", data=tmp_path)
    with pytest.raises(assay.UsageError, match="Candidates can read"):
        assay.serve(data=os.path.dirname(assay.__file__) + "/data")  # noqa: PTH120


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 99", "Upgrade Assay"),
        ("PRAGMA application_id = 7", "not Assay's"),
        ("", "not a database"),
    ],
)
def test_a_database_that_it_cannot_read_is_left_as_it_is(tmp_path, statement, cause):
    Database(tmp_path).close()
    file = tmp_path / "assay.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute(statement)
    if not statement:
        file.write_text("a diary " * 99)
    before = file.read_bytes()
    with pytest.raises(assay.UsageError, match=cause):
        Database(tmp_path)
    assert file.read_bytes() == before


def test_a_key_that_went_to_another_folder_is_noticed(tmp_path, problems, caplog):
    added = run_command("keys", "add", "ada", "--data", tmp_path / "other")
    assert f"{tmp_path / 'other'}. No server has used that folder" in added.stderr
    with ThreadServer(tmp_path, problems, keys={}) as server:
        server.keys |= {"ada": added.stdout.strip(), "placeholder": "unused"}
        assert "has no keys" in refusal(server.api("ada").get("/v1/server"), 401)
        assert not server.api("placeholder").get("/v1/server").json()["has_keys"]
        Connection(server.url, "unused", "auto").close()
    assert f"there is none in {server.data}" in caplog.text and "ignores yours" in caplog.text
