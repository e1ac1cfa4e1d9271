"""A Qdrant server."""

import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from rag_engine.errors import StoreUnavailable
from rag_engine.llm.breaker import Breaker
from rag_engine.policy.schemas import JsonObject
from rag_engine.settings import Settings
from rag_engine.storage.index import (
    DENSE_CANDIDATES,
    PAGE,
    SPARSE_CANDIDATES,
    TENANT_KEY,
    WORDS,
    Filter,
    Point,
    QdrantRefusal,
    Space,
    Sparse,
    dense_vector,
    keys_in,
    native_id,
)

TIMEOUT_SECONDS = 3
REFUSALS = (400, 413, 422, 507)

T = TypeVar("T")


def connect_server(settings: Settings) -> "ServerIndex":
    key = settings.qdrant_api_key
    with warnings.catch_warnings():
        # A key over plain HTTP is usual inside a private network.
        warnings.filterwarnings("ignore", "Api key is used with an insecure connection")
        client = QdrantClient(
            url=settings.qdrant_url,
            api_key=key.get_secret_value() if key else None,
            timeout=TIMEOUT_SECONDS,
            check_compatibility=False,
        )
    return ServerIndex(client)


class ServerIndex:
    def __init__(self, client: QdrantClient) -> None:
        self._client = client
        self._breaker = Breaker(client.get_collections)

    def names(self) -> list[str]:
        with self._calling():
            return sorted(collection.name for collection in self._client.get_collections().collections)

    def aliases(self) -> dict[str, str]:
        with self._calling():
            return {alias.alias_name: alias.collection_name for alias in self._client.get_aliases().aliases}

    def spaces(self, collection: str) -> tuple[Space, ...] | None:
        with self._calling():
            if not self._client.collection_exists(collection):
                return None
            vectors = self._client.get_collection(collection).config.params.vectors or {}
        named = vectors if isinstance(vectors, dict) else {"": vectors}
        return tuple(
            Space(name, params.size, params.distance.value)
            for name, params in sorted(named.items())
            if params.multivector_config is None
        )

    def create(self, collection: str, size: int, keys: Sequence[str]) -> None:
        if self.spaces(collection) is None:
            try:
                with self._calling():
                    params = models.VectorParams(size=size, distance=models.Distance.COSINE)
                    sparse = {WORDS: models.SparseVectorParams(modifier=models.Modifier.IDF)}
                    self._client.create_collection(collection, vectors_config=params, sparse_vectors_config=sparse)
            except StoreUnavailable:
                # Another process may have been first.
                if self.spaces(collection) is None:
                    raise
        self.add_indexes(collection, self.unindexed(collection, keys))

    def has_words(self, collection: str) -> bool:
        with self._calling():
            return WORDS in (self._client.get_collection(collection).config.params.sparse_vectors or {})

    def add_words(self, collection: str) -> None:
        config = models.SparseVectorNameConfig(sparse=models.SparseVectorConfig(modifier=models.Modifier.IDF))
        # An older server has no such route, and is not down for that.
        with self._calling(refusals=range(400, 502)):
            self._client.create_vector_name(collection, WORDS, config)

    def set_words(self, collection: str, words: Mapping[str, Sparse]) -> None:
        native = [models.PointVectors(id=native_id(each), vector={WORDS: _sparse(words[each])}) for each in words]
        with self._calling(refusals=(*REFUSALS, 404)):
            self._client.update_vectors(collection, native)

    def unindexed(self, collection: str, keys: Sequence[str]) -> list[str]:
        with self._calling():
            indexed = self._client.get_collection(collection).payload_schema
        return [key for key in keys if key not in indexed]

    def add_indexes(self, collection: str, keys: Sequence[str], wait: bool = False) -> None:
        for key in keys:
            params = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=key == TENANT_KEY)
            with self._calling():
                self._client.create_payload_index(collection, key, params, wait=wait)

    def drop(self, collection: str) -> None:
        with self._calling():
            self._client.delete_collection(collection)

    def upsert(self, collection: str, points: Sequence[Point], using: str = "") -> None:
        structs = [
            models.PointStruct(id=native_id(point.id), vector=_vectors(point, using), payload=point.payload)
            for point in points
        ]
        with self._calling():
            self._client.upsert(collection, structs)

    def patch(self, collection: str, point_id: str, payload: JsonObject) -> None:
        with self._calling():
            self._client.set_payload(collection, payload, _with_ids([point_id]))

    def delete(self, collection: str, ids: Sequence[str]) -> None:
        with self._calling():
            self._client.delete(collection, _with_ids(ids))

    def get(self, collection: str, ids: Sequence[str], using: str | None = None) -> list[Point]:
        native, wanted = [native_id(point_id) for point_id in ids], using is not None and ([using] if using else True)
        with self._calling():
            records = self._client.retrieve(collection, native, with_vectors=wanted)
        return [Point(str(each.id), each.payload or {}, dense_vector(each.vector, using)) for each in records]

    def count(self, collection: str, where: Filter) -> int:
        return self._filtering(collection, where, partial(self._client.count, collection, _filter(where))).count

    def search(
        self,
        collection: str,
        vector: list[float],
        limit: int,
        where: Filter | None = None,
        using: str = "",
        words: Sparse | None = None,
    ) -> list[Point]:
        query = partial(self._client.query_points, collection, limit=limit, with_vectors=[using] if using else True)
        if words:
            both = ((DENSE_CANDIDATES, vector, using or None), (SPARSE_CANDIDATES, _sparse(words), WORDS))
            searches = [
                models.Prefetch(query=each, using=name, filter=_filter(where), limit=max(limit, least))
                for least, each, name in both
            ]
            query = partial(query, models.FusionQuery(fusion=models.Fusion.RRF), prefetch=searches)
        else:
            query = partial(query, vector, using=using or None, query_filter=_filter(where))
        hits = self._filtering(collection, where, query).points
        return [Point(str(hit.id), hit.payload or {}, dense_vector(hit.vector, using), hit.score) for hit in hits]

    def scroll(self, collection: str, where: Filter | None = None) -> Iterator[Point]:
        offset = None
        while True:
            page = partial(self._client.scroll, collection, _filter(where), limit=PAGE, offset=offset)
            records, offset = self._filtering(collection, where, page)
            yield from (Point(str(record.id), record.payload or {}) for record in records)
            if offset is None:
                return

    def scrub(self, collection: str) -> None:
        """The server's own optimiser reclaims the space."""

    def close(self) -> None:
        self._breaker.close()
        self._client.close()

    def _filtering(self, collection: str, where: Filter | None, call: Callable[[], T]) -> T:
        """Strict mode refuses a filter on a field that has no index, so then the index is added."""
        try:
            with self._calling():
                return call()
        except QdrantRefusal:
            if not (where and (missing := self.unindexed(collection, sorted(keys_in(where))))):
                raise
        self.add_indexes(collection, missing, wait=True)
        with self._calling():
            return call()

    @contextmanager
    def _calling(self, refusals: Container[int | None] = REFUSALS) -> Iterator[None]:
        started = self._breaker.admit()
        try:
            yield
        except (ApiException, QdrantException, ValueError) as error:
            if isinstance(error, UnexpectedResponse) and error.status_code in refusals:
                cause = error.content.decode(errors="replace")[:200]
                raise QdrantRefusal(f"Qdrant refused the request: {cause}") from error
            raise self._breaker.failed(started, f"Qdrant (QDRANT_URL) is unavailable: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, UnexpectedResponse):
        return f"it answered {error.status_code}" + ("; check QDRANT_API_KEY" * (error.status_code in (401, 403)))
    return str(error).strip().split("\n")[0][:200] or type(error).__name__


def _vectors(point: Point, using: str) -> Any:
    if point.vector and not (using or point.words):
        return point.vector
    named = {using: point.vector, WORDS: point.words and _sparse(point.words)}
    return {name: vector for name, vector in named.items() if vector is not None}


def _sparse(words: Sparse) -> models.SparseVector:
    return models.SparseVector(indices=words.indices, values=words.values)


def _filter(where: Filter | None) -> models.Filter | None:
    return models.Filter.model_validate(where) if where else None


def _with_ids(ids: Sequence[str]) -> models.Filter:
    return models.Filter(must=[models.HasIdCondition(has_id=[native_id(point_id) for point_id in ids])])
