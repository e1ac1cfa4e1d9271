"""Makes the points of `memory_raw` say what SQL says."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from rag_engine.errors import BadInput
from rag_engine.policy.schemas import JsonObject
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.chat_memory import MEMORY
from rag_engine.storage.database import Database
from rag_engine.storage.index import PAGE, Point, QdrantRefusal, is_uuid
from rag_engine.storage.memory_cards import WRITER, Card
from rag_engine.storage.memory_parts import MemoryParts
from rag_engine.storage.selection import DataSelection
from rag_engine.storage.vectors import Vectors

log = logging.getLogger(__name__)


class Indexer:
    """Its callers hold `Database.indexing` for the users concerned."""

    def __init__(self, db: Database, vectors: Vectors, after_sweep: Callable[[], None]) -> None:
        self._db = db
        self._vectors = vectors
        self._parts = MemoryParts(vectors)
        self._after_sweep = after_sweep
        self._log = db.tables[tables.chat_log.name]
        self._messages = sa.select(self._log, tables.threads.c.client_id.label("thread_name")).outerjoin(
            tables.threads, tables.threads.c.id == self._log.c.thread_id
        )

    def apply(self, sweeps: Sequence[DataSelection], point_ids: Sequence[str]) -> dict[str, QdrantRefusal]:
        refused = self.sync(point_ids) if point_ids else {}
        for selection in sweeps:
            self._sweep(selection)
        return refused

    def sync(self, point_ids: Sequence[str]) -> dict[str, QdrantRefusal]:
        """Returns the points whose writes Qdrant refused, each with the cause."""
        held = self._vectors.get(MEMORY, point_ids)
        wanted, signals = self._read(point_ids, held)
        fresh, patches, gone = [], [], []
        for point_id in point_ids:
            old = held[point_id].payload if point_id in held else None
            payload = {**wanted.get(point_id, {}), **signals.get(point_id, {})}
            if old == payload and point_id in wanted:
                continue
            if point_id in wanted and (old is None or not _can_patch(old, payload)):
                fresh.append(Point(point_id, payload))
            elif old is not None and payload:
                patches.append(Point(point_id, payload))
            elif old is not None:
                gone.append(point_id)
        self._parts.delete([*gone, *(point.id for point in fresh if point.id in held)])
        self._vectors.delete(MEMORY, gone)
        refused = self._put(fresh) if fresh else {}
        for point in patches:
            try:
                self._vectors.index.patch(MEMORY, point.id, point.payload)
            except QdrantRefusal as error:
                refused[point.id] = error
        # A card's earlier version may hold what has been deleted since.
        outdated = [
            point_id for point_id in refused.keys() & held if held[point_id].payload.get("written_by") == WRITER
        ]
        self._vectors.delete(MEMORY, outdated)
        return refused

    def _put(self, fresh: Sequence[Point]) -> dict[str, QdrantRefusal]:
        """One record that the embedder or Qdrant refuses holds up no other."""
        try:
            self._parts.put(fresh)
            self._vectors.put(MEMORY, fresh, [searchable_text(point.payload) for point in fresh])
        except (BadInput, QdrantRefusal) as error:
            if len(fresh) > 1:
                return {point_id: cause for point in fresh for point_id, cause in self._put([point]).items()}
            if isinstance(error, QdrantRefusal):
                return {fresh[0].id: error}
            log.warning("memory %s is not indexed, and stays in SQL: %s", fresh[0].id, error)
        return {}

    def _read(
        self, point_ids: Sequence[str], held: dict[str, Point]
    ) -> tuple[dict[str, JsonObject], dict[str, JsonObject]]:
        """The payloads of the messages and cards among these ids, and the feedback fields of any that have them."""
        uuids = [point_id for point_id in point_ids if is_uuid(point_id)]
        with self._db.read() as connection:
            messages = connection.execute(self._messages.where(self._log.c.id.in_(uuids))).mappings().all()
            cards = connection.execute(tables.cards.select().where(tables.cards.c.id.in_(uuids))).mappings().all()
            rated = connection.execute(tables.feedback.select().where(tables.feedback.c.memory_id.in_(point_ids))).all()
        wanted = {row["id"]: _message_payload(row, held.get(row["id"])) for row in messages}
        wanted |= {row["id"]: Card(**row).as_payload() for row in cards}
        return wanted, {row.memory_id: _feedback_fields(row) for row in rated}

    def _sweep(self, selection: DataSelection) -> None:
        found = self._vectors.scroll(MEMORY, chat_memory.of_user(selection.user_id))
        covered = (point.id for point in found if selection.covers(point.payload))
        while page := list(islice(covered, PAGE)):
            # What we have written since the deletion stays.
            doomed = sorted(set(page) - set(self._ours(page)))
            with self._db.write() as connection:
                connection.execute(tables.feedback.delete().where(tables.feedback.c.memory_id.in_(doomed)))
            self._vectors.delete(MEMORY, doomed)
        self._parts.delete_orphans(selection.user_id)
        self._after_sweep()

    def _ours(self, point_ids: Iterable[str]) -> list[str]:
        uuids = [point_id for point_id in point_ids if is_uuid(point_id)]
        messages = sa.select(self._log.c.id).where(self._log.c.id.in_(uuids), self._log.c.persona_id.is_not(None))
        cards = sa.select(tables.cards.c.id).where(tables.cards.c.id.in_(uuids))
        with self._db.read() as connection:
            return [*connection.scalars(messages), *connection.scalars(cards)]


def searchable_text(payload: JsonObject) -> str:
    """A persona's own cards get no vector, so that no search, ours or another's, can find them."""
    return "" if payload.get("kind") in chat_memory.PERSONA_KINDS else chat_memory.as_text(payload.get("text"))


def _can_patch(old: JsonObject, new: JsonObject) -> bool:
    """A patch keeps the vector, which spares the embedder, but it also keeps the keys that it does not name."""
    return old.get("text") == new["text"] and old.keys() <= new.keys()


def _message_payload(row: sa.RowMapping, held: Point | None) -> JsonObject:
    """An older service's point may know more than its row does, and keeps that."""
    old = held.payload if held else {}
    persona_id = chat_memory.persona_of(row, old)
    created_at = chat_memory.stamp(row["created_at"])
    from_row: JsonObject = {
        "source": row["source"] or "",
        "thread_id": row["thread_name"] or row["thread_id"],
        "created_at": created_at,
        "updated_at": created_at,
    }
    return {
        **({**old, **from_row} if row["persona_id"] else {**from_row, **old}),
        **chat_memory.owner_fields(row["user_id"], persona_id),
        "text": row["text"] or old.get("text") or "",
        "tags": [*dict.fromkeys([*chat_memory.as_strings(old.get("tags")), *chat_memory.as_strings(row["tags"])])],
    }


def _feedback_fields(row: sa.Row[*tuple[Any, ...]]) -> JsonObject:
    at = chat_memory.stamp(row.last_feedback_at)
    counts = {"positive_signals": row.positive_signals, "negative_signals": row.negative_signals}
    return {"feedback": {**counts, "last_feedback_at": at}, "user_tags": row.user_tags, "updated_at": at}
