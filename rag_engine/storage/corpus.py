"""Documents that every user can retrieve, and the two collections that operators fill for the policy."""

import hashlib
import json
import logging
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue, ValidationError

from rag_engine.errors import BadInput, Forbidden, StoreUnavailable, describe
from rag_engine.policy.reading import Prototype
from rag_engine.policy.schemas import Frozen, JsonObject
from rag_engine.settings import Settings
from rag_engine.storage import chat_memory
from rag_engine.storage.index import PAGE, Point, is_any
from rag_engine.storage.passages import DocumentPassage, passages, read_markdown
from rag_engine.storage.vectors import MEMORY_PARTS, Recent, Vectors, names_of

log = logging.getLogger(__name__)

PROTOTYPES = "sd_prototypes"
POLICY_COLLECTIONS = (PROTOTYPES, "persona_exemplars")
NEVER_CORPUS = (chat_memory.MEMORY, MEMORY_PARTS, *POLICY_COLLECTIONS)
BATCH = 32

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
    """What a write did, in passages."""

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
        chat_memory.as_text(payload.get(name)).strip() for name in ("text", "content", "question", "answer")
    )
    return text or content or (f"Q: {question}\nA: {answer}" if question and answer else question or answer)


class Corpus:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self._read = Recent(self._payloads)
        self._known: dict[str, tuple[JsonObject, ...]] = {}

    def add(self, collection: str, documents: Sequence[Document]) -> Stored:
        self.check_writable(collection)
        for number, document in enumerate(documents):
            if fault := fault_of(document, collection):
                raise BadInput(f"documents.{number}: {fault}")
        wanted = dict(document_points(document, collection) for document in documents)
        new = [point for found in wanted.values() for point in found]
        return self.replace(collection, "document_id", list(wanted), new)

    def replace(
        self,
        collection: str,
        key: str,
        values: Sequence[str],
        new: Sequence[Point],
        donors: Sequence[str] = (),
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Stored:
        """Makes `new` the points that have one of the values under that key.

        New points go in before old ones go out, so a failure loses nothing and a second run completes the job. A text
        that one of the old points has, or one with a value from `donors`, is not embedded again.
        """
        held, embedded = dict[str, str](), dict[str, str]()
        for point in self._scroll(collection, key, [*values, *donors]):
            embedded[digest(passage_text(point.payload))] = point.id
            if point.payload.get(key) not in donors:
                held[point.id] = digest(point.payload)
        changed = [point for point in new if held.get(point.id) != digest(point.payload)]
        for start in range(0, len(changed), BATCH):
            progress(len(new) - len(changed) + start, len(new))
            self._put(collection, changed[start : start + BATCH], embedded)
        stale = sorted(held.keys() - {point.id for point in new})
        self._delete(collection, stale)
        return Stored(len(changed), len(new) - len(changed), len(stale))

    def prune(self, collection: str, file: str, keep: Sequence[str]) -> int:
        """Removes the passages of documents that came from this file and are no longer in it."""
        self.check_writable(collection)
        kept = set(keep)
        stale = [
            point.id
            for point in self._scroll(collection, "ingested_from", [file])
            if chat_memory.as_text(point.payload.get("document_id")) not in kept
        ]
        self._delete(collection, stale)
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

    def check_writable(self, collection: str) -> None:
        check_name(collection)
        if chat_memory.MEMORY in names_of(collection, self._vectors.index.aliases()):
            raise Forbidden(f"collection: {collection} is another name of personal memory, {chat_memory.MEMORY}")

    def _payloads(self, collection: str) -> tuple[JsonObject, ...]:
        found = tuple(point.payload for point in self._vectors.scroll(collection))
        if found != self._known.get(collection):
            self._known[collection] = found
        return self._known[collection]

    def _put(self, collection: str, batch: Sequence[Point], embedded: Mapping[str, str]) -> None:
        texts = [passage_text(point.payload) for point in batch]
        twins = sorted({embedded[key] for key in map(digest, texts) if key in embedded})
        found = self._vectors.index.get(collection, twins, self._vectors.space(collection).name) if twins else []
        known = {passage_text(twin.payload): twin.vector for twin in found}
        reusing = [replace(point, vector=known.get(text)) for point, text in zip(batch, texts, strict=True)]
        self._vectors.put(collection, reusing, texts)

    def _delete(self, collection: str, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), PAGE):
            self._vectors.delete(collection, ids[start : start + PAGE])
        self._read.forget()

    def _scroll(self, collection: str, key: str, values: Sequence[str]) -> Iterator[Point]:
        for start in range(0, len(values), PAGE):
            yield from self._vectors.scroll(collection, {"must": [is_any(key, values[start : start + PAGE])]})


def check_name(collection: str) -> None:
    if collection.casefold() in (chat_memory.MEMORY, MEMORY_PARTS):
        raise Forbidden(f"collection: {collection} is personal memory, which is written through /log")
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


def document_points(document: Document, collection: str) -> tuple[str, list[Point]]:
    """The document's identity, and its passages. The policy's examples are kept whole."""
    text, metadata = document.text.strip(), document.metadata or {}
    if collection in POLICY_COLLECTIONS:
        # Two personas may well have the same exemplar.
        identity = document.id or digest(text, document.metadata)
        return identity, passage_points(identity, [DocumentPassage(text)] if text else [], metadata)
    identity, outline = document.id or digest(text, None), read_markdown(text)
    titled = {"title": outline.title, **metadata} if outline.title else metadata
    return identity, passage_points(identity, passages(outline.blocks), titled)


def passage_points(identity: str, found: Iterable[DocumentPassage], metadata: Mapping[str, JsonValue]) -> list[Point]:
    """A passage's id comes from its text, so an edit elsewhere in the document leaves it as it is."""
    made: dict[str, Point] = {}
    for text, heading, page in found:
        place: JsonObject = {name: value for name, value in (("heading", heading), ("page", page)) if value}
        point_id = str(uuid.uuid5(uuid.NAMESPACE_URL, json.dumps([identity, text])))
        made.setdefault(point_id, Point(point_id, {**place, **metadata, "text": text, "document_id": identity}))
    return list(made.values())
