"""When things were last deleted, so that a turn that was running then does not write them back.

It holds digests, since it must not name a user who is gone.
"""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from typing import Literal

import sqlalchemy as sa

from rag_engine.policy.schemas import Scope
from rag_engine.storage.database import Database
from rag_engine.storage.index import is_uuid
from rag_engine.storage.selection import DataSelection
from rag_engine.storage.tables import UtcDateTime, erasures

KEPT = timedelta(days=1)
"""Longer than any turn runs."""

Overlap = Literal["covered", "nearby"]
"""A deletion took in the turn, or took other data of its user's, which the turn may have read."""


class ErasureLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        # Workers' clocks differ, so times are those of the database's machine.
        self._now = (
            sa.func.clock_timestamp(type_=UtcDateTime)
            if db.is_postgres
            else sa.bindparam("now", type_=UtcDateTime, callable_=lambda: datetime.now(UTC))
        )
        self._noted = sa.select(erasures, self._now).where(erasures.c.digest.in_(sa.bindparam("of", expanding=True)))

    def exclude_turns(self, connection: sa.Connection, user_id: str) -> None:
        """Until the transaction ends, no turn of the user's commits. Take it before any other lock."""
        self._db.lock(connection, "user", user_id)

    def note(self, connection: sa.Connection, selection: DataSelection) -> None:
        user = selection.user_id
        covered = [_thread(user, name) for name in selection.thread_ids] or [_persona(user, selection.persona_id)]
        now = connection.scalar(sa.select(self._now))
        digests = {_digest(user), *([] if selection.card else covered)}
        connection.execute(self._db.upsert(erasures), [{"digest": digest, "at": now} for digest in digests])

    def overlap(self, connection: sa.Connection, scope: Scope, thread_id: str, age: timedelta) -> Overlap | None:
        """What was deleted during a turn of that age. No deletion begins until the transaction ends."""
        user = scope.user_id
        self._db.lock(connection, "user", user, shared=True)
        covering = [_persona(user, None), _persona(user, scope.persona_id), _thread(user, thread_id)]
        rows = connection.execute(self._noted, {"of": [_digest(user), *covering]})
        found = {digest for digest, at, now in rows if now - age <= at <= now}
        return "covered" if found.intersection(covering) else "nearby" if found else None

    def has_thread(self, user_id: str, thread_id: str) -> bool:
        with self._db.read() as connection:
            return connection.execute(self._noted, {"of": [_thread(user_id, thread_id)]}).first() is not None

    def expire(self, now: datetime) -> None:
        with self._db.write() as connection:
            connection.execute(erasures.delete().where(erasures.c.at < now - KEPT))


def _persona(user_id: str, persona_id: str | None) -> str:
    return _digest(user_id, "persona", persona_id)


def _thread(user_id: str, thread_id: str) -> str:
    return _digest(user_id, "thread", thread_id.lower() if is_uuid(thread_id) else thread_id)


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
