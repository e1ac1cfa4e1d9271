"""Finds what the user said, and says which of two memories on one matter is the newer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean

import numpy as np

from rag_engine.memory.notes import MAX_FACT_CHARS
from rag_engine.memory.relevance import Wording, folded
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import Embedder, JsonObject, Scope, clip
from rag_engine.storage import chat_memory
from rag_engine.storage.index import Point
from rag_engine.storage.memory_parts import LONG_CHARS, PART_CHARS, MemoryParts, part_spans
from rag_engine.storage.vectors import Vectors

FEEDBACK_NUDGE = 0.05
MAX_FEEDBACK_NUDGE = 0.15
TAG_NUDGE = 0.02
MAX_TAG_NUDGE = 0.06
GRAVITY_NUDGE = 0.05
DESIRE_NUDGE = 0.04

SPARE_HITS = 16
"""Fetched beyond `top_k`, so that a nudge can lift one of them."""
DEEP_SEARCH = 500
"""The second try, when the nearest memories are all repeats."""
LONG_HITS = 3
"""How many long messages are looked through for the part that has the query's words."""
EXCERPT_CHARS = 3 * PART_CHARS
SAME_MATTER = 0.35
"""The cosine between two memories from which one may replace the other."""


@dataclass(frozen=True)
class Leanings:
    """What may nudge a memory's rank, besides its own feedback."""

    query_tags: Sequence[str] = ()
    gravity: Mapping[str, float] = field(default_factory=dict)
    desire: Mapping[str, float] = field(default_factory=dict)


def score_personal_hit(similarity: float, payload: JsonObject, leanings: Leanings) -> float:
    """The only ranking of personal memory. Each nudge is bounded, so none can make up for being off the subject."""
    tags = chat_memory.tags_of(payload)
    positive, negative = chat_memory.signals_of(payload)
    return (
        similarity
        + clip(FEEDBACK_NUDGE * (positive - negative), -MAX_FEEDBACK_NUDGE, MAX_FEEDBACK_NUDGE)
        + min(TAG_NUDGE * len(tags.intersection(leanings.query_tags)), MAX_TAG_NUDGE)
        + GRAVITY_NUDGE * _mean_weight(tags, leanings.gravity)
        + DESIRE_NUDGE * _mean_weight(tags, leanings.desire)
    )


@dataclass
class _Found:
    """A memory, with the part of it that is nearest the query."""

    point: Point
    similarity: float
    part: slice | None = None

    @property
    def text(self) -> str:
        return chat_memory.as_text(self.point.payload.get("text"))

    @property
    def said_at(self) -> datetime:
        return chat_memory.as_time(self.point.payload.get("created_at")) or chat_memory.EPOCH

    @property
    def gist(self) -> str:
        return self.text[self.part or slice(None)]

    def vector(self, embedder: Embedder) -> Sequence[float]:
        return self.point.vector if self.point.vector and not self.part else embedder.embed([self.gist])[0].tolist()

    def as_fact(self, leanings: Leanings) -> Fact:
        text, payload = self.text, self.point.payload
        if self.part and len(text) > MAX_FACT_CHARS:
            start = text.find(" ", max(0, self.part.start - PART_CHARS), self.part.start) + 1 or self.part.start
            text = text[start : max(self.part.stop, text.rfind(" ", start, start + EXCERPT_CHARS))]
        return Fact(
            id=self.point.id,
            text=text,
            collection=chat_memory.MEMORY,
            score=score_personal_hit(self.similarity, payload, leanings),
            personal=True,
            payload=payload,
            said_at=chat_memory.as_time(payload.get("created_at")),
        )


class Recall:
    """One scope's memories, for one request."""

    def __init__(
        self, vectors: Vectors, scope: Scope, threshold: float, leanings: Leanings, leave_out: Collection[str] = ()
    ) -> None:
        self._vectors = vectors
        self._scope = scope
        self._threshold = threshold
        self._leanings = leanings
        self._unwanted = {"", *map(folded, leave_out)}
        self._seen: dict[str, _Found] = {}

    def search(self, text: str, top_k: int) -> list[Fact]:
        """Best first, and each text once. The threshold applies to similarity, before nudges."""
        for limit in (top_k + SPARE_HITS, DEEP_SEARCH):
            nearest = self._nearest(text, limit)
            near = [found for found in nearest if found.similarity >= self._threshold]
            facts = self._distinct(near)
            if len(facts) >= top_k or len(near) < limit:
                break
        self._seen = {found.point.id: found for found in nearest} | self._seen
        return facts[:top_k]

    def brought_up_to_date(self, facts: Sequence[Fact], room: int) -> list[Fact]:
        """Marks the later of two on one matter. What was said last on the best one's joins them, however it ranked."""
        chosen = {fact.id: fact for fact in facts}
        if best := next((self._seen[fact.id] for fact in facts if not _is_question(fact.text)), None):
            related = (found for found in self._seen.values() if self._follows(found, best, 0.1 + SAME_MATTER))
            latest = max(related, key=lambda found: found.said_at, default=None)
            if latest and latest.point.id not in chosen:
                chosen = {fact.id: fact for fact in facts[: room - 1]} | {
                    latest.point.id: latest.as_fact(self._leanings)
                }
        shown = [self._seen[memory_id] for memory_id in chosen]
        return [
            chosen[found.point.id].but(newer=any(self._follows(found, other, SAME_MATTER) for other in shown))
            for found in shown
        ]

    def _nearest(self, text: str, limit: int) -> list[_Found]:
        vectors, wording = self._vectors, Wording.of(text)
        hits = vectors.search(chat_memory.MEMORY, text, limit, chat_memory.memories_in(self._scope))
        found = {hit.id: _Found(hit, hit.score) for hit in hits}
        for memory, cosine, part in MemoryParts(vectors).search(self._scope, text, limit):
            if memory.id not in found or cosine > found[memory.id].similarity:
                found[memory.id] = _Found(memory, cosine, part)
        own = [each for each in found.values() if chat_memory.is_memory_of(each.point.payload, self._scope)]
        for each in own:
            each.similarity = wording.relevance(each.similarity, each.gist[:MAX_FACT_CHARS])
        for each in [each for each in own if len(each.text) > LONG_CHARS][:LONG_HITS]:
            self._try_part_with_words(each, text, wording)
        return own

    def _try_part_with_words(self, found: _Found, query: str, wording: Wording) -> None:
        """Not every part of a long message has a vector."""
        text = found.text

        def overlap(part: slice) -> tuple[int, float]:
            return wording.codes_shared(text[part]), wording.share_in(text[part])

        if overlap(slice(None)) > overlap(found.part or slice(0)):
            part = max((slice(*span) for span in part_spans(text)), key=overlap, default=slice(0, PART_CHARS))
            asked, said = self._vectors.embedder.embed([query, text[part]])
            if (similarity := wording.relevance(float(asked @ said), text[part])) > found.similarity:
                found.similarity, found.part = similarity, part

    def _distinct(self, near: Sequence[_Found]) -> list[Fact]:
        """A text that was said twice counts with its best score and its latest date."""
        repeats: dict[str, list[_Found]] = {}
        for found in sorted(near, key=lambda found: found.said_at, reverse=True):
            repeats.setdefault(folded(found.text), []).append(found)
        facts = [
            same[0].as_fact(self._leanings).but(score=max(each.as_fact(self._leanings).score for each in same))
            for text, same in repeats.items()
            if text not in self._unwanted
        ]
        return sorted(facts, key=lambda fact: fact.score, reverse=True)

    def _follows(self, later: _Found, earlier: _Found, cosine: float) -> bool:
        """Whether it is a later statement on the same matter."""
        if later.said_at <= earlier.said_at or _is_question(later.gist) or _is_question(earlier.gist):
            return False
        if folded(later.text) in (*self._unwanted, folded(earlier.text)):
            return False
        embedder = self._vectors.embedder
        return bool(np.dot(later.vector(embedder), earlier.vector(embedder)) >= cosine)


def _is_question(text: str) -> bool:
    """With no statement before it."""
    return text.rstrip().endswith(("?", "？")) and not any(mark in text for mark in (". ", "! ", "\n", "。"))


def _mean_weight(tags: set[str], weights: Mapping[str, float]) -> float:
    return fmean([weights[tag] for tag in tags if tag in weights] or [0.0])
