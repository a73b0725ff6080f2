"""API keys. They are long and random, so one round of SHA-256 hides them."""

import hashlib
import logging
import secrets
import sqlite3
from dataclasses import dataclass

from assay.errors import UsageError
from assay.remote.protocol import NAME, Role
from assay.service.database import Database, now
from assay.service.errors import Unauthorized

ADMINISTRATORS = "the administrators"
"""Stands for a client where the server acts for them. No key can have this name."""
_NO_KEY = " (no key)"  # nor a name that ends so
_PREFIX = "assay_"
_ANY = "SELECT 1 FROM keys LIMIT 1"
_LOG = logging.getLogger("assay")


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role


LOCAL = Caller("", "admin")
"""Whoever reaches a server that has no keys."""


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_warned = False

    def add(self, name: str, role: Role) -> str:
        """Returns the key, which cannot be had again."""
        if not NAME.fullmatch(name):
            raise UsageError(f"A key's name has up to 100 letters, digits and _.+-, unlike {name!r}.")
        key = f"{_PREFIX}{secrets.token_urlsafe(32)}"
        try:
            with self._database.writing() as connection:
                if not _exist(connection):
                    _mark_entries_without_key(connection)
                row = _hash(key), name, role, now()
                connection.execute("INSERT INTO keys VALUES (?, ?, ?, ?, NULL)", row)
        except sqlite3.IntegrityError:
            raise UsageError(f"{name} has a key already. Revoke it first.") from None
        return key

    def revoke(self, name: str) -> None:
        """Its row stays, so that revoking the last key does not open the server to all."""
        if name not in (each["name"] for each in self.in_use()):
            raise UsageError(f"There is no key named {name!r} in {self._database.path.parent}.")
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE keys SET revoked = ? WHERE name = ? AND revoked IS NULL", (now(), name)
            )

    def in_use(self) -> list[dict[str, str]]:
        query = "SELECT name, role, created FROM keys WHERE revoked IS NULL ORDER BY name"
        return [dict(row) for row in self._database.read(query)]

    def exist(self) -> bool:
        """Revoked ones count."""
        return bool(self._database.read(_ANY))

    def caller(self, key: str) -> Caller:
        query = "SELECT name, role FROM keys WHERE sha256 = ? AND revoked IS NULL"
        if key and (rows := self._database.read(query, _hash(key))):
            return Caller(*rows[0])
        if self.exist():
            raise Unauthorized("The API key is not valid." if key else "This server needs an API key.")
        if key:
            self._warn_or_refuse(key)
        return LOCAL

    def _warn_or_refuse(self, key: str) -> None:
        """Whoever holds one of Assay's keys expects its role to be enforced. Other text is a placeholder."""
        if not self._has_warned:
            self._has_warned = True
            _LOG.warning(
                "A request came with a key, but there is none in %s, so every caller is an administrator. "
                "Give `assay keys add` that folder with --data.",
                self._database.path.parent,
            )
        if key.startswith(_PREFIX):
            raise Unauthorized(
                "This server has no keys, so this one was made for another, or with another --data. "
                "Leave it out."
            )


def entrant_name(connection: sqlite3.Connection, client: str, candidate_name: str) -> str:
    return client or candidate_name + _NO_KEY * _exist(connection)


def _exist(connection: sqlite3.Connection) -> bool:
    return connection.execute(_ANY).fetchone() is not None


def _mark_entries_without_key(connection: sqlite3.Connection) -> None:
    """Anyone could have given these names, so a key of the same name must not be credited with them."""
    connection.execute("UPDATE submissions SET entrant = name || ? WHERE client = ''", (_NO_KEY,))
    connection.execute("UPDATE editions SET revision = revision + 1")


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
