"""Stored records name the memories that a turn used, and get their text when they are read."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import cast

import sqlalchemy as sa

from rag_engine.errors import StoreUnavailable
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import JsonObject
from rag_engine.storage import chat_memory
from rag_engine.storage.database import Database
from rag_engine.storage.index import is_point_id, is_uuid
from rag_engine.storage.outbox import Outbox
from rag_engine.storage.quotations import DELETED
from rag_engine.storage.tables import chat_log
from rag_engine.storage.vectors import Vectors


def as_references(facts: Iterable[Fact], retrieved: Iterable[Fact]) -> tuple[Fact, ...]:
    """Memories lose their text. One that is a part of its message keeps the place, which `retrieved` tells."""
    messages = {fact.id: chat_memory.as_text(fact.payload.get("text")) for fact in retrieved if is_memory(fact)}

    def reference(fact: Fact) -> Fact:
        message = messages.get(fact.id, fact.text)
        start = message.find(fact.text) if fact.text != message else -1
        return fact.but(text="", payload={"span": [start, start + len(fact.text)]} if start >= 0 else {})

    return tuple(reference(fact) if is_memory(fact) else fact for fact in facts)


def is_memory(fact: Fact) -> bool:
    return fact.collection == chat_memory.MEMORY and is_point_id(fact.id)


class References:
    def __init__(self, db: Database, vectors: Vectors, outbox: Outbox) -> None:
        self._db = db
        self._vectors = vectors
        self._outbox = outbox

    def resolve(self, user_id: str, facts: Collection[Fact], with_payloads: bool = False) -> tuple[Fact, ...]:
        """A memory that is gone reads as deleted."""
        ids = {fact.id for fact in facts if is_memory(fact)}
        if not ids:
            return tuple(facts)
        with self._db.read() as connection:
            found: dict[str, JsonObject] = {
                memory_id: {"text": text} for memory_id, text in logged_texts(connection, user_id, ids).items() if text
            }
        found |= self._in_index(user_id, ids if with_payloads else ids - found.keys())

        def resolved(fact: Fact) -> Fact:
            if (payload := found.get(fact.id)) is None:
                return fact.but(text=DELETED, payload={})
            span, text = fact.payload.get("span"), chat_memory.as_text(payload.get("text"))
            part = text[cast(int, span[0]) : cast(int, span[1])] if isinstance(span, list) else text
            return fact.but(text=part, payload=payload if with_payloads else {})

        return tuple(resolved(fact) if is_memory(fact) else fact for fact in facts)

    def _in_index(self, user_id: str, ids: Collection[str]) -> dict[str, JsonObject]:
        """An older service's memories may be there alone."""
        if ids:
            with suppress(StoreUnavailable):
                self._outbox.catch_up(user_id)
                held = self._vectors.get(chat_memory.MEMORY, sorted(ids)).values()
                return {point.id: point.payload for point in held if point.payload.get("user_id") == user_id}
        return {}


def logged_texts(connection: sa.Connection, user_id: str, ids: Iterable[str]) -> dict[str, str]:
    uuids = [memory_id for memory_id in ids if is_uuid(memory_id)]
    query = sa.select(chat_log.c.id, chat_log.c.text).where(chat_log.c.user_id == user_id, chat_log.c.id.in_(uuids))
    return {row.id: row.text or "" for row in connection.execute(query)} if uuids else {}
