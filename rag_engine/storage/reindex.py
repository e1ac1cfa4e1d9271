"""Rebuilds `memory_raw` from SQL, and embeds collections again for a new embedder."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from rag_engine.errors import BadInput
from rag_engine.llm.embedder import load_embedder
from rag_engine.policy.schemas import Frozen
from rag_engine.settings import Settings
from rag_engine.storage import tables
from rag_engine.storage.chat_memory import MEMORY, NO_USER
from rag_engine.storage.corpus import passage_text
from rag_engine.storage.database import data_folder, open_database
from rag_engine.storage.index import Point, is_uuid
from rag_engine.storage.indexer import searchable_text
from rag_engine.storage.memory_parts import MemoryParts
from rag_engine.storage.stores import Stores, memory_embedder
from rag_engine.storage.vectors import MEMORY_PARTS, noted_embedders

BATCH = 64
SPOOL_SUFFIX = ".recreating.jsonl"
KEYS = (tables.chat_log.c.id, tables.cards.c.id, tables.feedback.c.memory_id)


class Cursor(Frozen):
    table: Annotated[int, Field(ge=0, lt=len(KEYS))] = 0
    after: str | None = None


def count_records(stores: Stores) -> int:
    with stores.db.read() as connection:
        return sum(connection.execute(sa.select(sa.func.count(key))).scalar_one() for key in KEYS)


def reindex_page(stores: Stores, cursor: Cursor) -> tuple[int, Cursor | None]:
    """How many records it checked, and where to go on. Only a point that is missing or changed is embedded."""
    if cursor == Cursor():
        stores.word_upgrade.run_all(also=[MEMORY])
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


def has_other_embedder(settings: Settings) -> bool:
    """Whether we filled a collection with another embedder, or were cut short in changing that. It opens SQL alone."""
    with ExitStack() as opened, closing(open_database(settings)) as db, db.read() as connection:
        others = {*noted_embedders(connection).values()} - {memory_embedder(settings, load_embedder(), opened).name}
    return bool(others or _spooled(data_folder(settings)))


def outdated_collections(stores: Stores, folder: Path, memory: bool) -> list[str]:
    """Those to recreate. With `memory`, that is among them whatever filled it."""
    vectors = stores.vectors
    with stores.db.read() as connection:
        noted = noted_embedders(connection)
    others = {name for name in vectors.names() if noted.get(name, vectors.embedder.name) != vectors.embedder.name}
    personal = {MEMORY_PARTS, *vectors.known_as(MEMORY)}
    outdated = others | _spooled(folder)
    return [*([MEMORY] if memory or outdated & personal else []), *sorted(outdated - personal)]


def recreate(stores: Stores, folder: Path, collection: str = MEMORY) -> Iterator[tuple[int, int]]:
    """Makes the collection again for a new embedder, and yields how many points are done, of how many.

    Some points exist nowhere else, so all are first written to a file. A run that is cut short leaves that file, and
    the next run starts from it.
    """
    vectors, spool = stores.vectors, folder / f"{collection}{SPOOL_SUFFIX}"
    # Nothing is dropped until the new embedder has answered.
    vectors.embedder.embed([MEMORY])
    saved = {record["id"]: record["payload"] for record in _read(spool)} if spool.exists() else {}
    draft = spool.with_suffix(".new")
    with draft.open("w", encoding="utf-8") as file:
        for point in vectors.scroll(collection):
            saved.pop(point.id, None)
            print(json.dumps({"id": point.id, "payload": point.payload}), file=file)
        for point_id, payload in saved.items():
            print(json.dumps({"id": point_id, "payload": payload}), file=file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(spool)

    is_memory = collection == MEMORY
    text_of = searchable_text if is_memory else passage_text
    for name in [MEMORY_PARTS, MEMORY] if is_memory else [collection]:
        vectors.drop(name)
    records, done, total = _read(spool), 0, sum(1 for _ in _read(spool))
    while batch := [Point(record["id"], record["payload"]) for record in islice(records, BATCH)]:
        MemoryParts(vectors).put(batch if is_memory else ())
        vectors.put(collection, batch, [text_of(point.payload) for point in batch])
        done += len(batch)
        yield done, total
    spool.unlink()


def _spooled(folder: Path) -> set[str]:
    return {path.name.removesuffix(SPOOL_SUFFIX) for path in folder.glob(f"*{SPOOL_SUFFIX}")}


def _read(spool: Path) -> Iterator[dict[str, Any]]:
    with spool.open(encoding="utf-8") as file:
        yield from map(json.loads, file)
