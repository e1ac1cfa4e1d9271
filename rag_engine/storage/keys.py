"""Named API keys. Only a digest of each is stored: a key is random and long, so that needs no salt."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

import sqlalchemy as sa

from rag_engine.errors import Conflict, NotFound
from rag_engine.storage.database import Database
from rag_engine.storage.tables import keys

PREFIX = "rag_"
_COMMAND = ""
"""The name of a key that a command has made for itself."""

_KEYS = sa.select(keys.c.name, keys.c.scope, keys.c.bound_user, keys.c.created_at)
_LIVE = keys.c.revoked_at.is_(None)
_BY_DIGEST = _KEYS.where(_LIVE, keys.c.digest == sa.bindparam("digest"))
_ANY = sa.select(keys.c.name).limit(1)


class KeyScope(StrEnum):
    CHAT = "chat"
    ADMIN = "admin"


@dataclass(frozen=True)
class ApiKey:
    name: str
    scope: str
    bound_user: str | None = None
    created_at: datetime | None = None


class Keys:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.reads_at_once = not db.is_postgres
        """A read of SQLite waits for no writer and no network."""

    def add(self, name: str, scope: KeyScope, bound_user: str | None = None) -> str:
        """Returns the key, which cannot be had again."""
        secret = PREFIX + secrets.token_urlsafe(32)
        with self._db.write() as connection:
            self._db.lock(connection, "keys")
            if name != _COMMAND and connection.execute(_KEYS.where(_LIVE, keys.c.name == name)).first():
                raise Conflict(f"there is a key named {name} already: revoke it, or choose another name")
            row = {"name": name, "scope": scope.value, "bound_user": bound_user, "created_at": datetime.now(UTC)}
            connection.execute(keys.insert().values(digest=_digest(secret), **row))
        return secret

    def revoke(self, name: str) -> None:
        """The row stays, so that revoking the last key does not open the service."""
        with self._db.write() as connection:
            named = keys.update().where(_LIVE, keys.c.name == name)
            if not connection.execute(named.values(revoked_at=datetime.now(UTC))).rowcount:
                raise NotFound(f"there is no key named {name} in use: `rag-engine keys list` shows them")

    def in_use(self) -> list[ApiKey]:
        with self._db.read() as connection:
            rows = connection.execute(_KEYS.where(_LIVE, keys.c.name != _COMMAND).order_by(keys.c.created_at))
            return [ApiKey(*row) for row in rows]

    def find(self, secret: str) -> ApiKey | None:
        """It reads SQL every time, so a key that is revoked fails at once on every worker."""
        with self._db.read() as connection:
            row = connection.execute(_BY_DIGEST, {"digest": _digest(secret)}).first()
        return ApiKey(*row) if row else None

    def exist(self) -> bool:
        """Whether a key has ever been added."""
        with self._db.read() as connection:
            return connection.execute(_ANY).first() is not None

    @contextmanager
    def for_command(self) -> Iterator[str]:
        """An admin key for the length of the block. Whoever can open the database could add one anyway."""
        secret = self.add(_COMMAND, KeyScope.ADMIN)
        try:
            yield secret
        finally:
            with self._db.write() as connection:
                connection.execute(keys.delete().where(keys.c.digest == _digest(secret)))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
