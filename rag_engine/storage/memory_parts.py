"""A vector for each sentence of a long message, since one vector for the whole hides a single fact in it.

Parts have a collection of their own, so that `memory_raw` keeps one point to a message. They hold no text.
"""

import uuid
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import sentencex

from rag_engine.policy.schemas import Scope
from rag_engine.storage import chat_memory
from rag_engine.storage.index import PAGE, Point, is_any
from rag_engine.storage.passages import split_text
from rag_engine.storage.vectors import MEMORY_PARTS, Vectors

PART_CHARS = 200
SHORTEST_PART = 12
LONG_CHARS = 300
FIRST_PARTS, LAST_PARTS = 48, 80
"""Those between them are found by their words alone, which bounds what one message costs."""


class PartHit(NamedTuple):
    memory: Point
    cosine: float
    part: slice


class MemoryParts:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors

    def put(self, memories: Iterable[Point]) -> None:
        for memory in memories:
            payload = memory.payload
            text, source = chat_memory.as_text(payload.get("text")), chat_memory.as_text(payload.get("source"))
            if len(text) <= LONG_CHARS or source in chat_memory.CARD_SOURCES or chat_memory.role_of(source) != "user":
                continue
            spans = part_spans(text)
            spans = spans[:FIRST_PARTS] + spans[FIRST_PARTS:][-LAST_PARTS:]
            owner = chat_memory.owner_fields(
                chat_memory.as_text(payload.get("user_id")), chat_memory.persona_of(payload)
            )
            parts = [
                Point(_part_id(memory.id, start), {**owner, "memory_id": memory.id, "start": start, "end": end})
                for start, end in spans
            ]
            if parts:
                self._vectors.put(MEMORY_PARTS, parts, [text[start:end] for start, end in spans])

    def search(self, scope: Scope, text: str, limit: int) -> list[PartHit]:
        """The nearest part of each of the nearest messages, best first."""
        if MEMORY_PARTS not in self._vectors.names():
            return []
        best: dict[str, Point] = {}
        for part in self._vectors.search(MEMORY_PARTS, text, limit, chat_memory.in_scope(scope)):
            best.setdefault(str(part.payload["memory_id"]), part)
        memories = self._vectors.get(chat_memory.MEMORY, list(best))
        return [
            PartHit(memories[memory_id], part.score, slice(part.payload["start"], part.payload["end"]))
            for memory_id, part in best.items()
            if memory_id in memories
        ]

    def delete(self, memory_ids: Sequence[str]) -> None:
        if memory_ids:
            found = self._vectors.scroll(MEMORY_PARTS, {"must": [is_any("memory_id", memory_ids)]})
            self._vectors.delete(MEMORY_PARTS, [part.id for part in found])

    def delete_orphans(self, user_id: str) -> None:
        found = self._vectors.scroll(MEMORY_PARTS, chat_memory.of_user(user_id))
        while page := {part.id: str(part.payload["memory_id"]) for part in islice(found, PAGE)}:
            living = self._vectors.get(chat_memory.MEMORY, sorted(set(page.values())))
            self._vectors.delete(MEMORY_PARTS, [part for part, memory_id in page.items() if memory_id not in living])


def part_spans(text: str) -> list[tuple[int, int]]:
    """Where each distinct sentence starts and ends. A long one is cut, and a scrap left out."""
    spans: dict[str, tuple[int, int]] = {}
    at = 0
    for sentence in sentencex.segment("en", text):
        at = max(at, text.find(sentence, at))
        for start, end in split_text(sentence, PART_CHARS):
            if len(sentence[start:end].encode()) >= SHORTEST_PART:
                spans[sentence[start:end]] = at + start, at + end
        at += len(sentence)
    return sorted(spans.values())


def _part_id(memory_id: str, start: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{memory_id}|{start}"))
