"""The record of every turn, and the events that were learned from."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import sqlalchemy as sa

from rag_engine.errors import NotFound
from rag_engine.policy.reading import Event
from rag_engine.policy.schemas import Scope
from rag_engine.storage.database import Database
from rag_engine.storage.tables import events, traces
from rag_engine.trace import Trace

_PAGE = 500
_INSERT = traces.insert()


class TraceStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, connection: sa.Connection, trace: Trace) -> None:
        columns = {name: getattr(trace, name) for name in ("user_id", "persona_id", "thread_id", "created_at")}
        connection.execute(_INSERT, {**columns, "id": trace.trace_id, "trace": trace.model_dump(mode="json")})

    def add_events(self, connection: sa.Connection, scope: Scope, lane: str, happened: Sequence[Event]) -> bool:
        """Stores one turn's events. False if that turn's are there already."""
        rows = [
            {
                **dict(scope),
                "turn_id": event.turn_id,
                "position": position,
                "thread_id": event.thread_id,
                "lane": lane,
                "event": event.model_dump(mode="json"),
                "created_at": event.timestamp,
            }
            for position, event in enumerate(happened)
        ]
        statement = self._db.insert(events).on_conflict_do_nothing().returning(events.c.position)
        return bool(rows) and len(connection.execute(statement, rows).all()) == len(rows)

    def get(self, trace_id: str) -> Trace:
        if found := self.with_ids([trace_id]):
            return found[trace_id]
        raise NotFound(f"there is no trace {trace_id}: only turns have one, until RAG_TRACE_RETENTION_DAYS have passed")

    def with_ids(self, ids: Sequence[str]) -> dict[str, Trace]:
        with self._db.read() as connection:
            rows = connection.execute(sa.select(traces.c.id, traces.c.trace).where(traces.c.id.in_(ids))).all()
        return {row.id: Trace.model_validate(row.trace) for row in rows}

    def scan(self, user_id: str | None = None, since: datetime | None = None) -> Iterator[Trace]:
        """Oldest first."""
        statement = sa.select(traces.c.trace).order_by(traces.c.created_at).execution_options(yield_per=_PAGE)
        if user_id is not None:
            statement = statement.where(traces.c.user_id == user_id)
        if since is not None:
            statement = statement.where(traces.c.created_at >= since)
        with self._db.read() as connection:
            yield from map(Trace.model_validate, connection.scalars(statement))

    def expire(self, before: datetime) -> None:
        """Deletes a page at a time, so that turns never wait long for the lock."""
        page = sa.select(traces.c.id).where(traces.c.created_at < before).limit(_PAGE)
        deleted = _PAGE
        while deleted == _PAGE:
            with self._db.write() as connection:
                deleted = connection.execute(traces.delete().where(traces.c.id.in_(page))).rowcount
