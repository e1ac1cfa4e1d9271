"""Signals and tags on memories. SQL has the totals, which start from whatever an older service had counted."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from rag_engine.policy.schemas import JsonObject, Scope
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.chat_memory import persona_column
from rag_engine.storage.database import Database
from rag_engine.storage.index import is_point_id, is_uuid
from rag_engine.storage.outbox import enqueue
from rag_engine.storage.tables import answer_signals, feedback
from rag_engine.storage.vectors import Vectors

Signal = Literal["positive", "negative", "neutral"]
Miss = Literal["point_not_found", "user_mismatch", "persona_mismatch"]

MAX_USER_TAGS = 64
MAX_SIGNALS = 2**31 - 1


@dataclass(frozen=True)
class Rated:
    memory_id: str
    positive_signals: int
    negative_signals: int
    user_tags: list[str]


class FeedbackStore:
    def __init__(self, db: Database, vectors: Vectors) -> None:
        self._db = db
        self._vectors = vectors
        self._log = db.tables[tables.chat_log.name]

    def look_up(self, scope: Scope, memory_id: str) -> Rated | Miss:
        """The memory, if it is this scope's. Qdrant is asked only about one that we did not write."""
        memory_id = memory_id.lower()
        payload = self._describe(memory_id) if scope.user_id and is_point_id(memory_id) else None
        if payload is None or payload.get("source") in chat_memory.CARD_SOURCES:
            return "point_not_found"
        if payload.get("user_id") != scope.user_id:
            return "user_mismatch"
        if chat_memory.persona_of(payload) != scope.persona_id:
            return "persona_mismatch"
        return Rated(memory_id, *chat_memory.signals_of(payload), chat_memory.as_strings(payload.get("user_tags")))

    def add(
        self, connection: sa.Connection, scope: Scope, memory: Rated, signal: Signal, tag: str | None, now: datetime
    ) -> Rated:
        self._db.lock(connection, "feedback", scope.user_id)
        row = connection.execute(feedback.select().where(feedback.c.memory_id == memory.memory_id)).first()
        before = Rated(row.memory_id, row.positive_signals, row.negative_signals, row.user_tags) if row else memory
        after = Rated(
            memory.memory_id,
            min(before.positive_signals + (signal == "positive"), MAX_SIGNALS),
            min(before.negative_signals + (signal == "negative"), MAX_SIGNALS),
            list(dict.fromkeys([*before.user_tags, *([tag] if tag else [])]))[-MAX_USER_TAGS:],
        )
        if after != before:
            connection.execute(self._db.upsert(feedback), {**vars(after), **dict(scope), "last_feedback_at": now})
            enqueue(connection, scope.user_id, [memory.memory_id], urgent=True)
        return after

    def first_time(
        self, connection: sa.Connection, scope: Scope, turn_id: str, thread_id: str, signal: str, now: datetime
    ) -> bool:
        """Notes that an answer has had this signal, and says whether that is news."""
        insert = self._db.insert(answer_signals).values(
            turn_id=turn_id, signal=signal, thread_id=thread_id, created_at=now, **dict(scope)
        )
        return connection.scalar(insert.on_conflict_do_nothing().returning(answer_signals.c.signal)) is not None

    def _describe(self, memory_id: str) -> JsonObject | None:
        log = self._log
        query = sa.select(log.c.user_id, log.c.persona_id, persona_column(log).label("owner"))
        with self._db.read() as connection:
            row = connection.execute(query.where(log.c.id == memory_id)).first() if is_uuid(memory_id) else None
        if not (row and row.persona_id) and (
            point := self._vectors.get(chat_memory.MEMORY, [memory_id]).get(memory_id)
        ):
            return point.payload
        return {"user_id": row.user_id, "persona_id": row.owner} if row else None
