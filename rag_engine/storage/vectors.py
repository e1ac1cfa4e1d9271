"""Qdrant's collections joined to the memory embedder: texts go in, and the nearest come out."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import sqlalchemy as sa

from rag_engine.errors import StoreUnavailable
from rag_engine.policy.schemas import Embedder, JsonObject
from rag_engine.storage import tables
from rag_engine.storage.chat_memory import MEMORY, MEMORY_KEYS, as_text
from rag_engine.storage.database import Database
from rag_engine.storage.index import Filter, Index, Point, Space, Sparse
from rag_engine.storage.words import document_words, query_words

MEMORY_PARTS = "rag_memory_parts"
CORPUS_KEYS = ("document_id", "ingested_from")
_KEYS = {MEMORY: MEMORY_KEYS, MEMORY_PARTS: (*MEMORY_KEYS, "memory_id")}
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


class VectorLayout(NamedTuple):
    spaces: tuple[Space, ...] = ()
    filled_by: str | None = None
    has_words: bool = False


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
        self._layouts = Recent(self._read_layout)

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
        layout = self.layout(collection)
        return fitting_space(collection, layout.spaces, layout.filled_by, self.embedder)

    def layout(self, collection: str) -> VectorLayout:
        return self._layouts(collection) or VectorLayout()

    def add_words(self, collection: str) -> None:
        if not self.layout(collection).has_words:
            self.index.add_words(self.real_name(collection))
            self._forget()

    def ensure(self, collection: str) -> Space:
        if not self.exists(collection):
            size = self.embedder.dimensions
            self.index.create(collection, size, _KEYS.get(collection, CORPUS_KEYS))
            with self._db.write() as connection:
                noted = {"name": collection, "embedder": self.embedder.name}
                connection.execute(self._db.upsert(tables.collections), noted)
            self._forget()
        return self.space(collection)

    def put(self, collection: str, points: Sequence[Point], texts: Sequence[str]) -> None:
        """Stores each point under the vector and the words of its text. One that has a vector keeps it."""
        space = self.ensure(collection)
        pairs = list(zip(points, texts, strict=True))
        distinct = list(dict.fromkeys(text for point, text in pairs if text.strip() and not point.vector))
        rows = dict(zip(distinct, self.embedder.embed(distinct).tolist(), strict=True))
        worded = self._keeps_words(collection)
        embedded = [
            replace(
                point, vector=point.vector or rows.get(text), words=words_of(point.payload, text) if worded else None
            )
            for point, text in pairs
        ]
        self.index.upsert(collection, embedded, space.name)

    def search(self, collection: str, text: str, limit: int, where: Filter | None = None) -> list[Point]:
        """Best first, by words and vector together where the collection has both. Scores are always cosines."""
        if not text.strip() or not self.exists(collection):
            return []
        space, vector = self.space(collection), self.embedder.embed([text])[0].tolist()
        words = query_words(text)
        fused = bool(words.indices) and self._keeps_words(collection)
        hits = self.index.search(collection, vector, limit, where, space.name, words if fused else None)
        scored = [(hit.score if fused else 0, replace(hit, score=_cosine(vector, hit.vector))) for hit in hits]
        # Fused ranks often tie.
        return [hit for _, hit in sorted(scored, key=lambda pair: (-pair[0], -pair[1].score))]

    def get(self, collection: str, ids: Sequence[str]) -> dict[str, Point]:
        return {point.id: point for point in self.index.get(collection, ids)} if ids and self.exists(collection) else {}

    def count(self, collection: str, where: Filter) -> int:
        return self.index.count(collection, where) if self.exists(collection) else 0

    def scroll(self, collection: str, where: Filter | None = None) -> Iterator[Point]:
        return self.index.scroll(collection, where) if self.exists(collection) else iter(())

    def delete(self, collection: str, ids: Sequence[str]) -> None:
        if ids and self.exists(collection):
            self.index.delete(collection, ids)

    def drop(self, collection: str) -> None:
        name = self.real_name(collection)
        self.index.drop(name)
        with self._db.write() as connection:
            connection.execute(tables.collections.delete().filter_by(name=name))
        self._forget()

    def _keeps_words(self, collection: str) -> bool:
        return self.layout(collection).has_words and collection != MEMORY_PARTS

    def _forget(self) -> None:
        self._names.forget()
        self._aliases.forget()
        self._layouts.forget()

    def _read_layout(self, collection: str) -> VectorLayout | None:
        name = self.real_name(collection)
        if (spaces := self.index.spaces(name)) is None:
            return None
        with self._db.read() as connection:
            filled_by = noted_embedders(connection).get(name)
        return VectorLayout(spaces, filled_by, self.index.has_words(name))


def words_of(payload: JsonObject, text: str) -> Sparse:
    """A passage is found by its document's title too."""
    return document_words(f"{as_text(payload.get('title'))}\n{text}" if text else "")


def _cosine(unit: list[float], other: list[float] | None) -> float:
    return float(np.dot(unit, other) / (np.linalg.norm(other) or 1)) if other else 0.0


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
    ours = collection == MEMORY or filled_by
    again = "run `rag-engine reindex --recreate`" if ours else "ingest it into a new collection"
    raise EmbedderMismatch(
        f"{collection} holds vectors of {held or 'no dense kind'}, but the embedder is {embedder.name} "
        f"({size} dimensions): set EMBED_MODEL to {model}, or {again}"
    )
