"""The record of every turn, and the events that were learned from."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import sqlalchemy as sa

from rag_engine.errors import NotFound
from rag_engine.policy.reading import Event
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import Scope
from rag_engine.storage.database import Database
from rag_engine.storage.references import References, as_references
from rag_engine.storage.tables import events, responses, reviews, traces
from rag_engine.storage.textless import without_text
from rag_engine.trace import Trace

HELD_TRACES = 256
HELD_SECONDS = 600
"""How long a process can show the text of a turn that stored none, so that its caller can still look into it."""

_PAGE = 500
_INSERT = traces.insert()


class TraceStore:
    def __init__(self, db: Database, references: References) -> None:
        self._db = db
        self._references = references
        self._held: deque[tuple[float, Trace]] = deque(maxlen=HELD_TRACES)

    def add(self, connection: sa.Connection, trace: Trace, retrieved: Iterable[Fact] = ()) -> None:
        trace = trace.but(facts=as_references(trace.facts, retrieved))
        columns = {name: getattr(trace, name) for name in ("user_id", "persona_id", "thread_id", "created_at")}
        connection.execute(_INSERT, {**columns, "id": trace.trace_id, "trace": trace.model_dump(mode="json")})

    def add_without_text(self, connection: sa.Connection, trace: Trace) -> None:
        self.add(connection, without_text(trace))
        self._held.append((time.monotonic() + HELD_SECONDS, trace))

    def forget_held(self) -> None:
        self._held.clear()

    def remove_text(self, connection: sa.Connection, trace_id: str) -> None:
        connection.execute(reviews.delete().filter_by(id=trace_id))
        if stored := connection.scalar(sa.select(traces.c.trace).filter_by(id=trace_id)):
            emptied = without_text(Trace.model_validate(stored)).model_dump(mode="json")
            connection.execute(traces.update().filter_by(id=trace_id).values(trace=emptied))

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
            held = (trace for until, trace in tuple(self._held) if until > time.monotonic())
            return next((trace for trace in held if trace.trace_id == trace_id), found[trace_id])
        raise NotFound(f"there is no trace {trace_id}: only turns have one, until RAG_TRACE_RETENTION_DAYS have passed")

    def with_ids(self, ids: Sequence[str]) -> dict[str, Trace]:
        with self._db.read() as connection:
            rows = connection.execute(sa.select(traces.c.id, traces.c.trace).where(traces.c.id.in_(ids))).all()
        found = [Trace.model_validate(row.trace) for row in rows]
        return {t.trace_id: t.but(facts=self._references.resolve(t.user_id, t.facts)) for t in found}

    def scan(self, user_id: str | None = None, since: datetime | None = None) -> Iterator[Trace]:
        """Oldest first, with memories as references."""
        statement = sa.select(traces.c.trace).order_by(traces.c.created_at).execution_options(yield_per=_PAGE)
        if user_id is not None:
            statement = statement.where(traces.c.user_id == user_id)
        if since is not None:
            statement = statement.where(traces.c.created_at >= since)
        with self._db.read() as connection:
            yield from map(Trace.model_validate, connection.scalars(statement))

    def expire(self, before: datetime) -> None:
        """With reviews, responses and plugins' rows that quote a turn. A page at a time, so no turn waits long."""
        with self._db.read() as connection:
            expiring = {table: table.c.id for table in (traces, reviews, responses)} | self._db.quoting_tables(
                connection
            )
        for table, turn_id in expiring.items():
            old = table.c.created_at < before
            page, deleted = sa.select(turn_id).where(old).limit(_PAGE), _PAGE
            while deleted >= _PAGE:
                with self._db.write() as connection:
                    deleted = connection.execute(table.delete().where(old, turn_id.in_(page))).rowcount
