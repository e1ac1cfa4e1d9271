"""Rebuilds `memory_raw` from SQL."""

import json
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from rag_engine.errors import BadInput
from rag_engine.policy.schemas import Frozen
from rag_engine.storage import tables
from rag_engine.storage.index import Point, is_uuid
from rag_engine.storage.indexer import searchable_text
from rag_engine.storage.points import MEMORY, NO_USER
from rag_engine.storage.stores import Stores

BATCH = 64
SPOOL = "memory_raw.recreating.jsonl"
KEYS = (tables.chat_log.c.id, tables.cards.c.id, tables.feedback.c.memory_id)


class Cursor(Frozen):
    table: Annotated[int, Field(ge=0, lt=len(KEYS))] = 0
    after: str | None = None


def count_records(stores: Stores) -> int:
    with stores.db.read() as connection:
        return sum(connection.execute(sa.select(sa.func.count(key))).scalar_one() for key in KEYS)


def reindex_page(stores: Stores, cursor: Cursor) -> tuple[int, Cursor | None]:
    """How many records it checked, and where to go on. Only a point that is missing or changed is embedded."""
    key = KEYS[cursor.table]
    query = sa.select(key, key.table.c.user_id).order_by(key).limit(BATCH)
    if cursor.after is not None:
        if key.table is tables.chat_log and not is_uuid(cursor.after):
            raise BadInput("cursor.after: not a value that this route gave")
        query = query.where(key > cursor.after)
    with stores.db.read() as connection:
        owners = {row[0]: row.user_id for row in connection.execute(query)}
    if wanted := [record_id for record_id, user_id in owners.items() if user_id != NO_USER]:
        with stores.db.indexing(filter(None, owners.values())):
            refused = stores.indexer.sync(wanted)
        if refused:
            raise next(iter(refused.values()))
    if len(owners) == BATCH:
        return BATCH, cursor.but(after=list(owners)[-1])
    return len(owners), Cursor(table=cursor.table + 1) if cursor.table + 1 < len(KEYS) else None


def recreate(stores: Stores, folder: Path) -> Iterator[tuple[int, int]]:
    """Makes the collection again for a new embedder, and yields how many points are done, of how many.

    Some points exist nowhere else, so all are first written to a file. A run that is cut short leaves that file, and
    the next run starts from it.
    """
    vectors, spool = stores.vectors, folder / SPOOL
    # Nothing is dropped until the new embedder has answered.
    vectors.embedder.embed([MEMORY])
    saved = {record["id"]: record["payload"] for record in _read(spool)} if spool.exists() else {}
    draft = spool.with_suffix(".new")
    with draft.open("w", encoding="utf-8") as file:
        for point in vectors.scroll(MEMORY):
            saved.pop(point.id, None)
            print(json.dumps({"id": point.id, "payload": point.payload}), file=file)
        for point_id, payload in saved.items():
            print(json.dumps({"id": point_id, "payload": payload}), file=file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(spool)

    vectors.drop(MEMORY)
    records, done, total = _read(spool), 0, sum(1 for _ in _read(spool))
    while batch := [Point(record["id"], record["payload"]) for record in islice(records, BATCH)]:
        vectors.put(MEMORY, batch, [searchable_text(point.payload) for point in batch])
        done += len(batch)
        yield done, total
    spool.unlink()


def _read(spool: Path) -> Iterator[dict[str, Any]]:
    with spool.open(encoding="utf-8") as file:
        yield from map(json.loads, file)
