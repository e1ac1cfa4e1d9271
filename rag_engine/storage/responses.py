"""Stored responses, for `previous_response_id`. Each holds its own input and output, and names the one before."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from rag_engine.policy.schemas import Scope
from rag_engine.storage.database import Database
from rag_engine.storage.erasure_log import ErasureLog
from rag_engine.storage.tables import responses, turns


@dataclass(frozen=True)
class ResponseOwner:
    user_id: str
    key_name: str
    """It tells apart callers who name no user."""

    @property
    def rows(self) -> sa.ColumnElement[bool]:
        return (responses.c.user_id == self.user_id) & (responses.c.key_name == self.key_name)


@dataclass(frozen=True)
class StoredResponse:
    id: str
    parent_id: str | None
    persona_id: str
    thread_id: str
    turn_id: str | None
    input: list[dict[str, Any]]
    response: dict[str, Any]
    created_at: datetime


class Responses:
    def __init__(self, db: Database, erasures: ErasureLog) -> None:
        self._db = db
        self._erasures = erasures

    def add(self, owner: ResponseOwner, stored: StoredResponse, answer: str, age: timedelta) -> None:
        """It is dropped if a deletion since its request came, `age` ago, took its turn or changed its `answer`."""
        scope = Scope(user_id=owner.user_id, persona_id=stored.persona_id)
        with self._db.write() as connection:
            if self._erasures.overlap(connection, scope, stored.thread_id, age) == "covered":
                return
            of_turn = sa.select(turns.c.answer, turns.c.fingerprint).filter_by(id=stored.turn_id).with_for_update()
            turn = connection.execute(of_turn).first()
            if turn is None or (turn.fingerprint and turn.answer == answer):
                connection.execute(responses.insert(), {**vars(owner), **vars(stored)})

    def chain(self, owner: ResponseOwner, response_id: str, limit: int) -> list[StoredResponse]:
        """The response and those before it, oldest first, back to the first that is gone."""
        last = sa.select(responses.c.id, responses.c.parent_id, sa.literal_column("1", sa.Integer).label("depth"))
        links = last.where(owner.rows, responses.c.id == response_id).cte(recursive=True)
        before = sa.select(responses.c.id, responses.c.parent_id, links.c.depth + 1)
        links = links.union_all(before.where(responses.c.id == links.c.parent_id, links.c.depth < limit))
        columns = [responses.c[field.name] for field in fields(StoredResponse)]
        query = sa.select(*columns).join(links, links.c.id == responses.c.id).order_by(links.c.depth.desc())
        with self._db.read() as connection:
            return [StoredResponse(*row) for row in connection.execute(query)]

    def delete(self, owner: ResponseOwner, response_id: str) -> bool:
        with self._db.write() as connection:
            deleted = connection.execute(responses.delete().where(owner.rows, responses.c.id == response_id)).rowcount
        if deleted:
            self._db.drop_deleted_pages()
        return bool(deleted)
