"""The database's tables, and the migrations that lead to them."""

import sqlite3
from pathlib import Path

from assay.errors import LaterSchemaError, UsageError

_APPLICATION_ID = 0x41535359

# Each entry takes the schema one version further. Released entries never change.
_MIGRATIONS = (
    """
    CREATE TABLE keys (
        sha256 TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, created TEXT NOT NULL, revoked TEXT
    );
    CREATE UNIQUE INDEX keys_in_use ON keys (name) WHERE revoked IS NULL;
    CREATE TABLE problems (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE submissions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, client TEXT NOT NULL, name TEXT NOT NULL,
        problem TEXT, edition TEXT, created TEXT NOT NULL, state TEXT NOT NULL,
        crashes INTEGER NOT NULL DEFAULT 0, status TEXT, device TEXT, speedup TEXT, low REAL
    );
    CREATE INDEX submissions_by_client ON submissions (client, number);
    CREATE INDEX unfinished ON submissions (client) WHERE state IN ('queued', 'running');
    CREATE INDEX ranked ON submissions (problem, edition) WHERE low IS NOT NULL;
    CREATE TABLE terms (sha256 TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY REFERENCES submissions (id), terms TEXT NOT NULL REFERENCES terms,
        body TEXT NOT NULL
    );
    CREATE TABLE verdicts (id TEXT PRIMARY KEY REFERENCES submissions (id), body TEXT NOT NULL);
    CREATE TABLE receipts (
        client TEXT, key TEXT, sha256 TEXT NOT NULL, ids TEXT NOT NULL, PRIMARY KEY (client, key)
    )
    """,
    # An edition is one version of a problem and of the checks, or one final judging. Each has its own board.
    # A submission `counts` there if it was accepted and no later judging of it has replaced that verdict.
    """
    ALTER TABLE submissions ADD COLUMN entrant TEXT NOT NULL DEFAULT '';
    ALTER TABLE submissions ADD COLUMN original TEXT;
    ALTER TABLE submissions ADD COLUMN final INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE submissions ADD COLUMN hidden INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE submissions ADD COLUMN counts INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE submissions ADD COLUMN is_best INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE submissions ADD COLUMN needs_own_kernels INTEGER;
    ALTER TABLE jobs ADD COLUMN sent TEXT;
    CREATE TABLE editions (
        problem TEXT NOT NULL, edition TEXT NOT NULL, final INTEGER NOT NULL, checks_version INTEGER,
        created TEXT NOT NULL, revision INTEGER NOT NULL DEFAULT 0, UNIQUE (problem, edition)
    );
    CREATE TABLE rules (problem TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE hidden_versions (problem TEXT PRIMARY KEY, text TEXT NOT NULL);
    DROP INDEX ranked;
    DROP INDEX unfinished;
    UPDATE submissions SET
        entrant = iif(client = '', name || iif(EXISTS (SELECT 1 FROM keys), ' (no key)', ''), client),
        counts = problem IS NOT NULL AND status IS 'accepted',
        needs_own_kernels = (
            SELECT json_extract(body, '$.own_kernels.needed') FROM verdicts
            WHERE submissions.status = 'accepted' AND verdicts.id = submissions.id AND json_valid(body)
        );
    UPDATE submissions SET is_best = 1 WHERE number IN (
        SELECT first_value(number) OVER board FROM submissions WHERE counts
        WINDOW board AS (PARTITION BY problem, edition, device, entrant ORDER BY low DESC, number)
    );
    INSERT INTO editions (problem, edition, final, checks_version, created)
        SELECT problem, edition, 0, iif(json_valid(body), json_extract(body, '$.checks_version'), NULL), since
        FROM (
            SELECT problem, edition, id, created AS since, min(number) AS first FROM submissions
            WHERE counts OR (problem NOT NULL AND state IN ('queued', 'running')) GROUP BY problem, edition
        ) LEFT JOIN verdicts USING (id) ORDER BY first;
    CREATE INDEX unfinished ON submissions (client, original, state) WHERE state IN ('queued', 'running');
    CREATE INDEX counting ON submissions (problem, edition, device, entrant, low DESC) WHERE counts;
    CREATE INDEX best ON submissions (problem, edition, device, entrant) WHERE is_best;
    CREATE INDEX rejudgings ON submissions (original) WHERE original IS NOT NULL;
    CREATE INDEX submissions_by_problem ON submissions (problem);
    CREATE INDEX submissions_by_problem_and_status ON submissions (problem, status);
    CREATE INDEX submissions_by_entrant ON submissions (entrant);
    CREATE INDEX submissions_by_status ON submissions (status)
    """,
)
VERSION = len(_MIGRATIONS)


def version_of(connection: sqlite3.Connection, path: Path) -> int:
    """Raises UsageError for another program's database, or a later Assay's."""
    owner, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != _APPLICATION_ID:
        raise UsageError(f"{path} is not Assay's database. Choose another folder.")
    if version > VERSION:
        raise LaterSchemaError.of(path, version, VERSION)
    return int(version)


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Within the caller's transaction."""
    for version in range(version_of(connection, path), VERSION):
        for statement in _MIGRATIONS[version].split(";"):  # executescript would commit halfway
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {version + 1}")
