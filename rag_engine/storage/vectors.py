"""Qdrant's collections joined to the memory embedder: texts go in, and the nearest come out."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Generic, Protocol, TypeVar

import sqlalchemy as sa

from rag_engine.errors import StoreUnavailable
from rag_engine.policy.schemas import Embedder
from rag_engine.storage import tables
from rag_engine.storage.database import Database
from rag_engine.storage.index import Filter, Index, Point, Space
from rag_engine.storage.points import MEMORY, MEMORY_KEYS

CORPUS_KEYS = ("document_id", "ingested_from")
FRESH_SECONDS = 5
"""How long a process may miss what another did to the list of collections, or an older service to its cards."""
COMPARABLE = ("Cosine", "Dot", "Euclid")
USUAL_EMBEDDERS = {3072: "text-embedding-3-large", 1536: "text-embedding-3-small"}

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class MemoryEmbedder(Embedder, Protocol):
    @property
    def name(self) -> str: ...

    @property
    def dimensions(self) -> int: ...


class EmbedderMismatch(StoreUnavailable):
    code = "embedder_mismatch"


class Recent(Generic[Key, Value]):
    """Remembers a lookup's answers for a few seconds."""

    def __init__(self, lookup: Callable[[Key], Value], size: int = 256) -> None:
        self._cached = lru_cache(size)(lambda key, *_: lookup(key))
        self._generation = 0

    def __call__(self, key: Key) -> Value:
        return self._cached(key, self._generation, time.monotonic() // FRESH_SECONDS)

    def forget(self) -> None:
        # A lookup that is under way files its old answer under the old generation.
        self._generation += 1
        self._cached.cache_clear()


class Vectors:
    """A collection that does not exist reads as empty, and the first write makes it."""

    def __init__(self, db: Database, index: Index, embedder: MemoryEmbedder) -> None:
        self.index = index
        self.embedder = embedder
        self._db = db
        self._names: Recent[None, list[str]] = Recent(lambda _: index.names())
        self._aliases: Recent[None, dict[str, str]] = Recent(lambda _: index.aliases())
        self._layouts = Recent(self._layout)

    def names(self) -> list[str]:
        return self._names(None)

    def real_name(self, collection: str) -> str:
        return self._aliases(None).get(collection, collection)

    def known_as(self, collection: str) -> set[str]:
        """Every name of the collection that this name or alias stands for."""
        return names_of(collection, self._aliases(None))

    def exists(self, collection: str) -> bool:
        if self._layouts(collection) is not None:
            return True
        # Absence is not remembered: another process may be about to make it.
        self._aliases.forget()
        if found := self.index.spaces(self.real_name(collection)) is not None:
            self._forget()
        return found

    def space(self, collection: str) -> Space:
        """The vector of an existing collection that our embedder's can be compared with."""
        spaces, filled_by = self._layouts(collection) or ((), None)
        return fitting_space(collection, spaces, filled_by, self.embedder)

    def ensure(self, collection: str) -> Space:
        if not self.exists(collection):
            size = self.embedder.dimensions
            self.index.create(collection, size, MEMORY_KEYS if collection == MEMORY else CORPUS_KEYS)
            with self._db.write() as connection:
                noted = {"name": collection, "embedder": self.embedder.name}
                connection.execute(self._db.upsert(tables.collections), noted)
            self._forget()
        return self.space(collection)

    def put(self, collection: str, points: Sequence[Point], texts: Sequence[str]) -> None:
        """Stores each point under the vector of its text. One with no text gets no vector."""
        space = self.ensure(collection)
        distinct = list(dict.fromkeys(text for text in texts if text.strip()))
        rows = dict(zip(distinct, self.embedder.embed(distinct).tolist(), strict=True))
        embedded = [replace(point, vector=rows.get(text)) for point, text in zip(points, texts, strict=True)]
        self.index.upsert(collection, embedded, space.name)

    def search(self, collection: str, text: str, limit: int, where: Filter | None = None) -> list[Point]:
        """Best first. Scores are cosines, whatever the collection measures."""
        if not text.strip() or not self.exists(collection):
            return []
        space = self.space(collection)
        hits = self.index.search(collection, self.embedder.embed([text])[0].tolist(), limit, where, space.name)
        return [replace(hit, score=1 - hit.score**2 / 2) for hit in hits] if space.distance == "Euclid" else hits

    def get(self, collection: str, ids: Sequence[str]) -> dict[str, Point]:
        return {point.id: point for point in self.index.get(collection, ids)} if ids and self.exists(collection) else {}

    def scroll(self, collection: str, where: Filter | None = None) -> Iterator[Point]:
        return self.index.scroll(collection, where) if self.exists(collection) else iter(())

    def delete(self, collection: str, ids: Sequence[str]) -> None:
        if ids and self.exists(collection):
            self.index.delete(collection, ids)

    def drop(self, collection: str) -> None:
        self.index.drop(self.real_name(collection))
        self._forget()

    def _forget(self) -> None:
        self._names.forget()
        self._aliases.forget()
        self._layouts.forget()

    def _layout(self, collection: str) -> tuple[tuple[Space, ...], str | None] | None:
        name = self.real_name(collection)
        if (spaces := self.index.spaces(name)) is None:
            return None
        with self._db.read() as connection:
            return spaces, noted_embedders(connection).get(name)


def names_of(collection: str, aliases: Mapping[str, str]) -> set[str]:
    real = aliases.get(collection, collection)
    return {real, *(alias for alias, target in aliases.items() if target == real)}


def noted_embedders(connection: sa.Connection) -> dict[str, str]:
    return {row.name: row.embedder for row in connection.execute(tables.collections.select())}


def fitting_space(collection: str, spaces: Sequence[Space], filled_by: str | None, embedder: MemoryEmbedder) -> Space:
    size = embedder.dimensions
    fitting = [space for space in spaces if space.size == size and space.distance in COMPARABLE]
    if fitting and filled_by in (None, embedder.name):
        return fitting[0]
    held = filled_by or " and ".join(f"{space.size} dimensions ({space.distance})" for space in spaces)
    guess = next((USUAL_EMBEDDERS[space.size] for space in spaces if space.size in USUAL_EMBEDDERS), None)
    model = filled_by or "the model that filled it" + (f" (probably {guess})" if guess else "")
    again = "run `rag-engine reindex --recreate`" if collection == MEMORY else "ingest it into a new collection"
    raise EmbedderMismatch(
        f"{collection} holds vectors of {held or 'no dense kind'}, but the embedder is {embedder.name} "
        f"({size} dimensions): set EMBED_MODEL to {model}, or {again}"
    )
