"""The database as a file: migration, damage, backups, pruning and export."""

import csv
import fcntl
import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.judging import run_command
from support.servers import PAST, RIGHT, ThreadServer, refusal

from assay.errors import MachineError, UsageError
from assay.service import maintenance, schema
from assay.service.archive import judged_submissions
from assay.service.database import Database
from assay.storage.locks import locked

RELEASED = Path(__file__).parents[2] / "e2e/released/stored/server"
OLD_TABLES = ("keys", "problems", "submissions", "terms", "jobs", "verdicts", "receipts")


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "data")


def query(folder, text, *values):
    with closing(sqlite3.connect(folder / "assay.db", isolation_level=None)) as connection:
        return connection.execute(text, values).fetchall()


def contents(folder):
    return {table: query(folder, f"SELECT * FROM {table} ORDER BY rowid") for table in OLD_TABLES}


def overwrite_table(folder, table):
    ((page, size),) = query(
        folder, "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", table
    )
    with (folder / "assay.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_the_migration_keeps_every_value_and_reads_as_the_archive_did_before(released):
    query(released, "UPDATE submissions SET client = '' WHERE number = 1")
    before, judged = contents(released), list(judged_submissions(released))
    assert query(released, "PRAGMA user_version") == [(1,)]
    Database(released, verify=True).close()
    for table, rows in contents(released).items():
        assert [row[: len(old)] for row, old in zip(rows, before[table], strict=True)] == before[table]
    assert list(judged_submissions(released)) == judged
    assert [each.entrant for each in judged] == ["right (no key)", "client"]


def test_a_released_entry_is_on_an_earlier_board_and_can_be_judged_again(tmp_path, released):
    with ThreadServer(tmp_path, keys={"root": "admin"}) as server:
        root = server.api("root")
        _, earlier = root.get("/v1/problems/double_abs/leaderboard").json()["editions"]
        ((entrant, entry),) = root.board("double_abs", edition=earlier["id"])
        (again,) = root.post("/v1/problems/double_abs/rejudge").json()["submissions"]
    assert (earlier["checks_version"], entrant, again["original"]) == (1, "client", entry)


def test_a_migration_that_fails_changes_nothing(released, monkeypatch):
    first, second = schema._MIGRATIONS
    monkeypatch.setattr(schema, "_MIGRATIONS", (first, f"{second}; SELECT * FROM nowhere"))
    before = contents(released)
    with pytest.raises(MachineError, match="nowhere"):
        Database(released)
    assert (contents(released), query(released, "PRAGMA user_version")) == (before, [(1,)])


def test_a_database_is_not_migrated_under_an_older_server(released):
    with locked(released, fcntl.LOCK_EX), pytest.raises(UsageError, match="Stop it first"):
        Database(released)


@pytest.mark.parametrize("damage", ["verdicts", "submissions_by_client", "truncated"])
def test_a_damaged_database_is_neither_served_nor_backed_up(tmp_path, released, damage):
    file = released / "assay.db"
    if damage == "truncated":
        file.write_bytes(file.read_bytes()[:20_000])
    else:
        overwrite_table(released, damage)
    before = file.read_bytes()
    for attempt in (
        lambda: Database(released, verify=True),
        lambda: maintenance.back_up(released, tmp_path / "b"),
    ):
        with pytest.raises(UsageError, match=r"is damaged.*put a backup in its place"):
            attempt()
    assert file.read_bytes() == before and not list(tmp_path.glob("b/*"))


@pytest.mark.parametrize("damage", ["overwritten", "removed"])
def test_damage_met_later_stops_the_server_and_acknowledges_nothing(tmp_path, problems, caplog, damage):
    Database(tmp_path / "data").close()
    if damage == "overwritten":
        overwrite_table(tmp_path / "data", "jobs")
    server = ThreadServer(tmp_path, problems)
    if damage == "removed":
        (server.data / "assay.db").unlink()
    answer = server.api("ada").post(
        "/v1/submissions", json={"problem": "relu", "candidates": [{"text": RIGHT}]}
    )
    assert "is damaged" in refusal(answer, 503)
    assert "is damaged" in str(server.wait_for_failure())
    assert not [record for record in caplog.records if record.exc_info]


def test_a_damaged_record_costs_only_its_own_submission(tmp_path, problems):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        judged = server.enter(None, 2)
        damaged, whole = server.api().submit(RIGHT, RIGHT)
    query(server.data, "UPDATE verdicts SET body = CAST(x'ff00' AS TEXT)")
    query(server.data, "UPDATE jobs SET body = '{' WHERE id = ?", damaged)
    with ThreadServer(tmp_path, problems, keys={}) as server:
        api = server.api()
        server.scheduler.next().finish()
        assert [api.verdict(each)["status"] for each in (damaged, whole)] == ["unjudgeable", "accepted"]
        api.put("/v1/problems/relu/rules", json={"quota": 3})
        assert api.get("/v1/problems/relu?entrant=candidate").json()["quota_left"] == 2
        assert "damaged" in refusal(api.get(f"/v1/submissions/{judged}"), 503)
        exported = api.get("/v1/export").json()["submissions"]
        assert ["error" in each for each in exported] == [True, True, False]


@pytest.mark.parametrize("damage", ["zeroed", "truncated"])
def test_an_export_saves_all_that_damage_has_spared(tmp_path, problems, damage):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        ids = server.api().submit(*(f"{RIGHT}# number {number}.{' ' * 2000}" for number in range(60)))
    content = bytearray((file := server.data / "assay.db").read_bytes())
    page = content.index(b"# number 20." if damage == "zeroed" else b"# number 59.") // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    file.write_bytes(content if damage == "zeroed" else content[:page])
    done = run_command("data", "export", "--data", server.data)
    assert done.returncode == 3 and "only what could still be read" in done.stderr
    saved = [each["id"] for each in json.loads(done.stdout)["submissions"]]
    assert 50 <= len(saved) < 60 and saved == [each for each in ids if each in saved]


def test_a_backup_of_a_running_server_is_one_whole_file(tmp_path, server):
    submission = server.enter("cy", 2)
    done = run_command("data", "backup", tmp_path / "copy", "--data", server.data)
    assert "with 1 submission" in done.stdout, done.stderr
    assert [(each.name, each.stat().st_mode & 0o777) for each in (tmp_path / "copy").iterdir()] == [
        ("assay.db", 0o600)
    ]
    assert [each.id for each in judged_submissions(tmp_path / "copy")] == [submission]
    with pytest.raises(UsageError, match="holds a database already"):
        maintenance.back_up(server.data, tmp_path / "copy")
    with pytest.raises(UsageError, match="not a server's folder"):
        maintenance.back_up(tmp_path / "nowhere", tmp_path / "other")


def test_pruning_spares_what_boards_quotas_and_the_queue_need(server, ada, root):
    def left():
        return {each["id"] for each in root.get("/v1/submissions").json()["submissions"]}

    root.put("/v1/problems/scaled/rules", json={"quota": 5})
    beaten, best = server.enter("ada", 1), server.enter("ada", 3)
    under_quota = server.enter("ada", status="timeout", problem="scaled")
    (waiting,) = ada.submit(RIGHT)
    server.scheduler.next()
    query(server.data, "UPDATE submissions SET created = ?", PAST)
    recent = server.enter("ada", 2)
    assert maintenance.prune(server.data, 1, dry_run=True) == 1 and beaten in left()
    assert (
        "Deleted 1 submission"
        in run_command("data", "prune", "--older-than", 1, "--data", server.data).stdout
    )
    assert (left(), ada.board()) == ({best, under_quota, waiting, recent}, [("ada", best)])
    assert maintenance.prune(server.data, 1, boards=True) == 1
    assert ada.board() == [("ada", recent)]
    assert query(server.data, "SELECT count(*) FROM jobs UNION ALL SELECT count(*) FROM verdicts") == [
        (3,),
        (2,),
    ]


def test_pruning_a_stopped_server_gives_the_space_back(tmp_path, problems):
    with ThreadServer(tmp_path, problems) as server:
        server.enter("ada", status="timeout", text="#" * 900_000)
    assert maintenance.prune(server.data, 0) == 1
    assert (server.data / "assay.db").stat().st_size < 200_000
    with pytest.raises(UsageError, match="no submission to rleu"):
        maintenance.prune(server.data, 0, problem="rleu")


def test_an_export_has_the_sources_and_no_formula(server, root):
    text = "=1+1\nx = 2; -y\n"
    refused, best = server.enter("cy", status="timeout", name="@SUM(A1)", text=text), server.enter("cy", 2)
    exported = root.get("/v1/export").json()
    assert [(each["id"], each["source"]["text"]) for each in exported["submissions"]] == [
        (refused, text),
        (best, RIGHT),
    ]
    assert json.loads(run_command("data", "export", "--data", server.data).stdout) == exported
    assert [each["id"] for each in root.get("/v1/export?entries=best").json()["submissions"]] == [best]
    assert root.get("/v1/export?problem=scaled").json() == {"schema": 1, "submissions": []}
    first, second = csv.DictReader(io.StringIO(root.get("/v1/export?format=csv").content.decode("utf-8-sig")))
    assert (first["name"], first["source"]) == ("'@SUM(A1)", "'=1+1\nx = 2;' -y\n")
    assert (second["entrant"], second["speedup"], second["source"]) == ("cy", "2.0", RIGHT)
