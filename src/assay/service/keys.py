"""API keys. They are long and random, so one round of SHA-256 hides them."""

import hashlib
import secrets
import sqlite3
from dataclasses import dataclass

from assay.errors import UsageError
from assay.remote.protocol import NAME, Role
from assay.service.database import Database, now
from assay.service.errors import Unauthorized


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role


LOCAL = Caller("", "admin")
"""Whoever reaches a server that has no keys."""


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, role: Role) -> str:
        """Returns the key, which cannot be had again."""
        if not NAME.fullmatch(name):
            raise UsageError(f"A key's name has up to 100 letters, digits and _.+-, unlike {name!r}.")
        key = f"assay_{secrets.token_urlsafe(32)}"
        try:
            with self._database.writing() as connection:
                row = _hash(key), name, role, now()
                connection.execute("INSERT INTO keys VALUES (?, ?, ?, ?, NULL)", row)
        except sqlite3.IntegrityError:
            raise UsageError(f"{name} has a key already. Revoke it first.") from None
        return key

    def revoke(self, name: str) -> None:
        """Its row stays, so that revoking the last key does not open the server to all."""
        if name not in (each["name"] for each in self.in_use()):
            raise UsageError(f"There is no key named {name!r}.")
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE keys SET revoked = ? WHERE name = ? AND revoked IS NULL", (now(), name)
            )

    def in_use(self) -> list[dict[str, str]]:
        query = "SELECT name, role, created FROM keys WHERE revoked IS NULL ORDER BY name"
        return [dict(row) for row in self._database.read(query)]

    def caller(self, key: str) -> Caller:
        query = "SELECT name, role FROM keys WHERE sha256 = ? AND revoked IS NULL"
        if rows := self._database.read(query, _hash(key)):
            return Caller(*rows[0])
        if self._database.read("SELECT 1 FROM keys LIMIT 1"):
            raise Unauthorized("The API key is not valid." if key else "This server needs an API key.")
        return LOCAL


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
