"""Qdrant's own engine, in this process."""

import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import qdrant_edge as edge
from filelock import FileLock, Timeout

from rag_engine.errors import BadInput, StoreUnavailable
from rag_engine.policy.schemas import JsonObject
from rag_engine.storage.index import (
    DENSE_CANDIDATES,
    SPARSE_CANDIDATES,
    WORDS,
    Filter,
    Point,
    Space,
    Sparse,
    dense_vector,
    native_id,
)
from rag_engine.storage.shard import MANIFEST, Shard


class FolderInUse(StoreUnavailable):
    code = "folder_in_use"


class EmbeddedIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._opening = threading.Lock()
        self._open: dict[str, Shard] = {}
        folder.mkdir(exist_ok=True)
        self._holder = FileLock(folder / ".lock", thread_local=False)
        try:
            self._holder.acquire(blocking=False)
        except Timeout:
            raise FolderInUse(
                f"another process holds the embedded Qdrant in {folder}: stop it, choose another RAG_DATA_DIR, "
                "or set QDRANT_URL so that several processes can share a server"
            ) from None
        self._names = {manifest.parent.name for manifest in folder.glob(f"*/{MANIFEST}")}

    def names(self) -> list[str]:
        return sorted(self._names)

    def aliases(self) -> dict[str, str]:
        return {}

    def spaces(self, collection: str) -> tuple[Space, ...] | None:
        return (Space("", self._shard(collection).size),) if collection in self._names else None

    def create(self, collection: str, size: int, keys: Sequence[str]) -> None:
        with self._opening:
            if collection in self._names:
                return
            # Some file systems would put both in one folder.
            if twins := [name for name in self._names if name.casefold() == collection.casefold()]:
                raise BadInput(f"collection: {collection} differs from {twins[0]} in letter case alone")
            self._open[collection] = Shard(self._folder / collection, size, keys)
            self._names = self._names | {collection}

    def has_words(self, collection: str) -> bool:
        return self._shard(collection).has_words

    def add_words(self, collection: str) -> None:
        self._shard(collection).add_words()

    def set_words(self, collection: str, words: Mapping[str, Sparse]) -> None:
        native = [edge.PointVectors(native_id(each), {WORDS: edge.SparseVector(*words[each])}) for each in words]
        self._shard(collection).update(edge.UpdateOperation.update_vectors(native), len(native))

    def unindexed(self, collection: str, keys: Sequence[str]) -> list[str]:
        return [key for key in keys if key not in self._shard(collection).keys]

    def add_indexes(self, collection: str, keys: Sequence[str]) -> None:
        if keys:
            shard = self._shard(collection)
            shard.keys = [*shard.keys, *keys]
            shard.scrub()

    def drop(self, collection: str) -> None:
        with self._opening:
            if collection in self._names:
                self._names = self._names - {collection}
                if shard := self._open.pop(collection, None):
                    shard.close()
                (self._folder / collection / MANIFEST).unlink()
                shutil.rmtree(self._folder / collection)

    def upsert(self, collection: str, points: Sequence[Point], using: str = "") -> None:
        try:
            native = [edge.Point(native_id(point.id), _vectors(point), point.payload) for point in points]
        except (TypeError, ValueError, OverflowError) as error:
            raise BadInput(f"Qdrant cannot store this payload: {error}") from error
        self._shard(collection).update(edge.UpdateOperation.upsert_points(native), len(native))

    def patch(self, collection: str, point_id: str, payload: JsonObject) -> None:
        only = edge.Filter(must=[edge.HasIdCondition({native_id(point_id)})])
        self._shard(collection).update(edge.UpdateOperation.set_payload_by_filter(only, payload))

    def delete(self, collection: str, ids: Sequence[str]) -> None:
        self._shard(collection).update(edge.UpdateOperation.delete_points([native_id(point_id) for point_id in ids]))

    def get(self, collection: str, ids: Sequence[str], using: str | None = None) -> list[Point]:
        with self._shard(collection).use() as live:
            records = live.retrieve([native_id(point_id) for point_id in ids], True, using is not None and [using])
        return [Point(str(each.id), each.payload or {}, dense_vector(each.vector, using)) for each in records]

    def count(self, collection: str, where: Filter) -> int:
        with self._shard(collection).use() as live:
            return live.count(edge.CountRequest(exact=True, filter=_filter(where)))

    def search(
        self,
        collection: str,
        vector: list[float],
        limit: int,
        where: Filter | None = None,
        using: str = "",
        words: Sparse | None = None,
    ) -> list[Point]:
        only, query = _filter(where), edge.Query.Nearest(vector)
        if words:
            both = (
                (DENSE_CANDIDATES, query),
                (SPARSE_CANDIDATES, edge.Query.Nearest(edge.SparseVector(*words), WORDS)),
            )
            searches = [edge.Prefetch(max(limit, least), each, filter=only) for least, each in both]
            fusion: Any = edge.Fusion.Rrf(k=2)  # The server's default. Its stub does not say that it is a Fusion.
            request = edge.QueryRequest(limit, 0, fusion, searches, [using], with_payload=True)
        else:
            request = edge.QueryRequest(limit, query=query, filter=only, with_vector=[using], with_payload=True)
        with self._shard(collection).use() as live:
            hits = live.query(request)
        return [Point(str(hit.id), hit.payload or {}, dense_vector(hit.vector, using), hit.score) for hit in hits]

    def scroll(self, collection: str, where: Filter | None = None) -> Iterator[Point]:
        for records in self._shard(collection).pages(_filter(where)):
            yield from (Point(str(record.id), record.payload or {}) for record in records)

    def scrub(self, collection: str) -> None:
        self._shard(collection).scrub()

    def settle(self) -> None:
        """Waits for the search graphs that are being built in the background."""
        for shard in list(self._open.values()):
            shard.settle()

    def close(self) -> None:
        with self._opening:
            self._names = set()
            while self._open:
                self._open.popitem()[1].close()
            self._holder.release()

    def _shard(self, collection: str) -> Shard:
        if shard := self._open.get(collection):
            return shard
        with self._opening:
            if collection not in self._names:
                raise StoreUnavailable(f"the embedded Qdrant has no collection {collection}")
            if collection not in self._open:
                self._open[collection] = Shard(self._folder / collection)
            return self._open[collection]


def _vectors(point: Point) -> dict[str, Any]:
    named = {"": point.vector, WORDS: point.words and edge.SparseVector(*point.words)}
    return {name: vector for name, vector in named.items() if vector is not None}


def _filter(where: Filter | None) -> edge.Filter | None:
    return _group(where) if where else None


def _group(where: Filter) -> edge.Filter:
    clauses = {clause: [_condition(item) for item in items] for clause, items in where.items()}
    return edge.Filter(clauses.get("must"), clauses.get("should"), clauses.get("must_not"))


def _condition(item: Filter) -> "edge.ConditionType":
    if "match" in item:
        return edge.FieldCondition(item["key"], edge.MatchAny(item["match"]["any"]))
    if "has_vector" in item:
        return edge.HasVectorCondition(item["has_vector"])
    if "is_empty" in item:
        return edge.IsEmptyCondition(item["is_empty"]["key"])
    return _group(item)
