"""The small interface that embedded Qdrant and a Qdrant server both have."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from rag_engine.errors import StoreUnavailable
from rag_engine.policy.schemas import JsonObject

PAGE = 256
TENANT_KEY = "user_id"
WORDS = "rag_words"
"""The name of the sparse vector."""
DENSE_CANDIDATES, SPARSE_CANDIDATES = 12, 40
"""How many points each search gives to their fusion, at least."""

Filter = dict[str, Any]
"""In the JSON shape of Qdrant's API, with the conditions below alone."""

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_NUMBER = re.compile(r"0|[1-9][0-9]{0,19}")


class QdrantRefusal(StoreUnavailable):
    """Qdrant is up and said no. It says so alike for a bad record and for a full quota, which passes."""

    code = "qdrant_refused"


class Sparse(NamedTuple):
    indices: list[int]
    values: list[float]


@dataclass(frozen=True)
class Point:
    id: str
    payload: JsonObject
    vector: list[float] | None = None
    """A point without one can never be found by similarity."""
    score: float = 0.0
    words: Sparse | None = None


@dataclass(frozen=True)
class Space:
    """One of a collection's dense vectors. The unnamed one is called ""."""

    name: str
    size: int
    distance: str = "Cosine"


class Index(Protocol):
    """A write is visible on return. Failures raise StoreUnavailable, and data that no Qdrant could take BadInput."""

    def names(self) -> list[str]:
        """The real names, without aliases."""

    def aliases(self) -> dict[str, str]:
        """Each alias, with the collection that it stands for."""

    def spaces(self, collection: str) -> tuple[Space, ...] | None:
        """None if there is no such collection."""

    def create(self, collection: str, size: int, keys: Sequence[str]) -> None:
        """Makes the collection unless it exists, with a sparse vector and a payload index on each key."""

    def has_words(self, collection: str) -> bool: ...

    def add_words(self, collection: str) -> None:
        """Gives the collection its sparse vector. A server that cannot add one raises QdrantRefusal."""

    def set_words(self, collection: str, words: Mapping[str, Sparse]) -> None:
        """For points that exist, by id. Their dense vectors stay."""

    def unindexed(self, collection: str, keys: Sequence[str]) -> list[str]: ...

    def add_indexes(self, collection: str, keys: Sequence[str]) -> None: ...

    def drop(self, collection: str) -> None: ...

    def upsert(self, collection: str, points: Sequence[Point], using: str = "") -> None: ...

    def patch(self, collection: str, point_id: str, payload: JsonObject) -> None:
        """Sets these keys, and keeps the vector and the other keys. A missing point is no error."""

    def delete(self, collection: str, ids: Sequence[str]) -> None: ...

    def get(self, collection: str, ids: Sequence[str], using: str | None = None) -> list[Point]:
        """With `using`, each has that dense vector."""

    def count(self, collection: str, where: Filter) -> int: ...

    def search(
        self,
        collection: str,
        vector: list[float],
        limit: int,
        where: Filter | None = None,
        using: str = "",
        words: Sparse | None = None,
    ) -> list[Point]:
        """Best first, each with its dense vector. With `words`, order and scores are the fusion of both searches."""

    def scroll(self, collection: str, where: Filter | None = None) -> Iterator[Point]:
        """Every match, a page at a time."""

    def scrub(self, collection: str) -> None:
        """Removes the remains of deleted points from the disk, where that is ours to do."""

    def close(self) -> None: ...


def is_any(key: str, values: Sequence[str]) -> Filter:
    return {"key": key, "match": {"any": list(values)}}


def is_blank(key: str) -> Filter:
    return {"should": [{"is_empty": {"key": key}}, is_any(key, [""])]}


def lacks_words() -> Filter:
    return {"must_not": [{"has_vector": WORDS}]}


def keys_in(where: Filter) -> set[str]:
    """The payload fields that a filter reads."""
    if "has_vector" in where:
        return set()
    if "key" in (field := where.get("is_empty", where)):
        return {field["key"]}
    return {key for conditions in where.values() for condition in conditions for key in keys_in(condition)}


def dense_vector(vectors: Any, using: str | None) -> list[float] | None:
    """Qdrant gives a point's vectors by name, or the unnamed one bare."""
    vector = vectors.get(using) if isinstance(vectors, dict) else vectors
    return vector or None


def is_uuid(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def is_point_id(text: str) -> bool:
    return is_uuid(text) or bool(_NUMBER.fullmatch(text) and int(text) < 2**64)


def native_id(point_id: str) -> int | str:
    """Qdrant's ids are UUIDs or unsigned integers; ours are always text."""
    return point_id if is_uuid(point_id) else int(point_id)
