"""Documents that every user can retrieve, and the two collections that operators fill for the policy."""

import hashlib
import json
import logging
import re
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue, ValidationError

from rag_engine.errors import BadInput, Forbidden, StoreUnavailable, describe
from rag_engine.policy.reading import Prototype
from rag_engine.policy.schemas import Frozen, JsonObject
from rag_engine.settings import Settings
from rag_engine.storage import points
from rag_engine.storage.chunking import chunks
from rag_engine.storage.index import Point, is_any
from rag_engine.storage.vectors import Recent, Vectors, names_of

log = logging.getLogger(__name__)

PROTOTYPES = "sd_prototypes"
POLICY_COLLECTIONS = (PROTOTYPES, "persona_exemplars")
NEVER_CORPUS = (points.MEMORY, *POLICY_COLLECTIONS)
BATCH = 64

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


class Document(Frozen):
    text: str
    id: Annotated[str, Field(max_length=4096), BeforeValidator(_number_as_text)] | None = None
    """A document replaces the one that had its id. With none, its text is its identity."""
    metadata: JsonObject | None = None


@dataclass
class Stored:
    """What a write did, in chunks."""

    added: int = 0
    unchanged: int = 0
    removed: int = 0


def is_corpus(names: Collection[str], settings: Settings) -> bool:
    """Whether the collection with these names, its own and its aliases, may be searched for everybody."""
    denied = any(name.casefold() in NEVER_CORPUS or name in settings.rag_corpus_denylist for name in names)
    return not denied and any(name.startswith(settings.rag_corpus_prefix_allow.strip()) for name in names)


def passage_text(payload: JsonObject) -> str:
    """A corpus that we did not write may keep it in `content`, or as a question and its answer."""
    text, content, question, answer = (
        points.as_text(payload.get(name)).strip() for name in ("text", "content", "question", "answer")
    )
    return text or content or (f"Q: {question}\nA: {answer}" if question and answer else question or answer)


class Corpus:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self._read = Recent(self._payloads)
        self._known: dict[str, tuple[JsonObject, ...]] = {}

    def add(self, collection: str, documents: Sequence[Document]) -> Stored:
        """New chunks go in before old ones go out, so a failure loses nothing and a second run completes the job."""
        self._check_writable(collection)
        for number, document in enumerate(documents):
            if fault := fault_of(document, collection):
                raise BadInput(f"documents.{number}: {fault}")
        wanted = dict(_split(document, whole=collection in POLICY_COLLECTIONS) for document in documents)
        stored = Stored()
        ids = list(wanted)
        for start in range(0, len(ids), BATCH):
            batch = ids[start : start + BATCH]
            held = {point.id: point for point in self._scroll(collection, "document_id", batch)}
            new = [point for document_id in batch for point in wanted[document_id]]
            changed = [point for point in new if point.id not in held or held[point.id].payload != point.payload]
            for first in range(0, len(changed), BATCH):
                part = changed[first : first + BATCH]
                self._vectors.put(collection, part, [passage_text(point.payload) for point in part])
            stale = sorted(held.keys() - {point.id for point in new})
            self._vectors.delete(collection, stale)
            stored.added += len(changed)
            stored.unchanged += len(new) - len(changed)
            stored.removed += len(stale)
        self._read.forget()
        return stored

    def prune(self, collection: str, file: str, keep: Sequence[str]) -> int:
        """Removes the chunks of documents that came from this file and are no longer in it."""
        self._check_writable(collection)
        kept = set(keep)
        stale = [
            point.id
            for point in self._scroll(collection, "ingested_from", [file])
            if points.as_text(point.payload.get("document_id")) not in kept
        ]
        self._vectors.delete(collection, stale)
        self._read.forget()
        return len(stale)

    def documents(self, collection: str) -> tuple[JsonObject, ...]:
        """The same object until they change. While Qdrant is down, those last seen."""
        if collection not in POLICY_COLLECTIONS:
            raise BadInput(f"documents can be read from {' and '.join(POLICY_COLLECTIONS)}, not from {collection}")
        try:
            return self._read(collection)
        except StoreUnavailable as error:
            log.debug("%s is not refreshed: %s", collection, error)
            return self._known.get(collection, ())

    def _check_writable(self, collection: str) -> None:
        check_name(collection)
        if points.MEMORY in names_of(collection, self._vectors.index.aliases()):
            raise Forbidden(f"collection: {collection} is another name of personal memory, {points.MEMORY}")

    def _payloads(self, collection: str) -> tuple[JsonObject, ...]:
        found = tuple(point.payload for point in self._vectors.scroll(collection))
        if found != self._known.get(collection):
            self._known[collection] = found
        return self._known[collection]

    def _scroll(self, collection: str, key: str, values: Sequence[str]) -> list[Point]:
        return list(self._vectors.scroll(collection, {"must": [is_any(key, values)]}))


def check_name(collection: str) -> None:
    if collection.casefold() == points.MEMORY:
        raise Forbidden(f"collection: {points.MEMORY} is personal memory, which is written through /log")
    if not _NAME.fullmatch(collection):
        raise BadInput("collection: use up to 100 letters, digits, _, - or ., and start with a letter or a digit")


def fault_of(document: Document, collection: str) -> str | None:
    """Why the collection cannot take the document. An empty one with an id is how a document is removed."""
    if not document.text.strip():
        return None if document.id else "text: must not be empty"
    try:
        if collection == PROTOTYPES:
            Prototype.model_validate({**(document.metadata or {}), "text": document.text})
    except ValidationError as error:
        return describe(error)
    return None


def digest(*values: JsonValue) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def _split(document: Document, whole: bool) -> tuple[str, list[Point]]:
    """A chunk's id comes from its text, so an edit elsewhere in the document does not embed it again."""
    # Two personas may well have the same exemplar.
    identity = document.id or digest(document.text.strip(), document.metadata if whole else None)
    texts = filter(None, [document.text.strip()]) if whole else dict.fromkeys(chunks(document.text))
    return identity, [
        Point(
            str(uuid.uuid5(uuid.NAMESPACE_URL, json.dumps([identity, text]))),
            {**(document.metadata or {}), "text": text, "document_id": identity},
        )
        for text in texts
    ]
