"""A Qdrant server."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from rag_engine.errors import StoreUnavailable
from rag_engine.llm.breaker import Breaker
from rag_engine.policy.schemas import JsonObject
from rag_engine.settings import Settings
from rag_engine.storage.index import PAGE, TENANT_KEY, Filter, Point, QdrantRefusal, Space, keys_in, native_id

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
                    self._client.create_collection(collection, vectors_config=params)
            except StoreUnavailable:
                # Another process may have been first.
                if self.spaces(collection) is None:
                    raise
        self.add_indexes(collection, self.unindexed(collection, keys))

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
            models.PointStruct(
                id=native_id(point.id),
                vector={} if point.vector is None else {using: point.vector} if using else point.vector,
                payload=point.payload,
            )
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

    def get(self, collection: str, ids: Sequence[str]) -> list[Point]:
        with self._calling():
            records = self._client.retrieve(collection, [native_id(point_id) for point_id in ids])
        return [Point(str(record.id), record.payload or {}) for record in records]

    def search(
        self, collection: str, vector: list[float], limit: int, where: Filter | None = None, using: str = ""
    ) -> list[Point]:
        query = partial(
            self._client.query_points, collection, vector, using=using or None, query_filter=_filter(where), limit=limit
        )
        found = self._filtering(collection, where, query)
        return [Point(str(hit.id), hit.payload or {}, score=hit.score) for hit in found.points]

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
    def _calling(self) -> Iterator[None]:
        started = self._breaker.admit()
        try:
            yield
        except (ApiException, QdrantException, ValueError) as error:
            if isinstance(error, UnexpectedResponse) and error.status_code in REFUSALS:
                cause = error.content.decode(errors="replace")[:200]
                raise QdrantRefusal(f"Qdrant refused the request: {cause}") from error
            raise self._breaker.failed(started, f"Qdrant (QDRANT_URL) is unavailable: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, UnexpectedResponse):
        return f"it answered {error.status_code}" + ("; check QDRANT_API_KEY" * (error.status_code in (401, 403)))
    return str(error).strip().split("\n")[0][:200] or type(error).__name__


def _filter(where: Filter | None) -> models.Filter | None:
    return models.Filter.model_validate(where) if where else None


def _with_ids(ids: Sequence[str]) -> models.Filter:
    return models.Filter(must=[models.HasIdCondition(has_id=[native_id(point_id) for point_id in ids])])
