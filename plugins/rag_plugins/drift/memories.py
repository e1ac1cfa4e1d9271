"""The memories that best anchor an identity, by relevance, recency and importance."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from rag_engine.hooks import Host
from rag_engine.policy.mo_dynamics import share_left
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import JsonObject, clip
from rag_engine.policy.sd.phrases import phrases_in
from rag_engine.turn import Turn

from . import thresholds as t
from .identity import Identity
from .routing import pulls

MAX_QUERY_CHARS = 500


@dataclass(frozen=True)
class Memory:
    fact: Fact
    relevance: float
    recency: float
    importance: float

    @property
    def score(self) -> float:
        return (
            t.RELEVANCE_WEIGHT * self.relevance
            + t.RECENCY_WEIGHT * self.recency
            + t.IMPORTANCE_WEIGHT * self.importance
        )

    def noted(self) -> JsonObject:
        parts = {
            "score": self.score,
            "relevance": self.relevance,
            "recency": self.recency,
            "importance": self.importance,
        }
        return {"id": self.fact.id, **{name: round(value, 3) for name, value in parts.items()}}


def anchoring(host: Host, turn: Turn, identity: Identity, limit: int) -> list[Memory]:
    """The best of the owner's anchors and the persona's personal memories."""
    if not limit:
        return []
    found = _anchors(host, turn, identity) + ([] if turn.anonymous else _remembered(host, turn, identity))
    return sorted(found, key=lambda memory: -memory.score)[:limit]


def _anchors(host: Host, turn: Turn, identity: Identity) -> list[Memory]:
    """They are about the character already, so their relevance is to the message. They do not age."""
    if not (anchors := identity.section.anchors):
        return []
    message, *vectors = host.embedder.embed([turn.message[:MAX_QUERY_CHARS], *(anchor.text for anchor in anchors)])
    return [
        Memory(Fact(id=f"anchor:{index}", text=anchor.text), clip(float(vector @ message)), 1.0, anchor.importance)
        for index, (anchor, vector) in enumerate(zip(anchors, vectors, strict=True))
    ]


def _remembered(host: Host, turn: Turn, identity: Identity) -> list[Memory]:
    # An earlier attempt to unseat the character is about its identity too, and would rank first.
    facts = [
        fact
        for fact in host.search_memory(turn.scope, identity.capsule, t.MEMORIES_SEARCHED)
        if fact.score >= t.MIN_RELEVANCE
        and fact.text != turn.message
        and not (pulls(fact.text) or phrases_in(fact.text, identity.section.forbidden_markers))
    ]
    return [
        Memory(fact.but(personal=True), clip(fact.score), _recency(fact.payload, turn.now), _importance(fact.payload))
        for fact in facts
    ]


def _recency(payload: JsonObject, now: datetime) -> float:
    with suppress(ValueError):
        written = datetime.fromisoformat(str(payload.get("created_at")))
        written = written if written.tzinfo else written.replace(tzinfo=UTC)
        return share_left(written, now, timedelta(days=t.RECENCY_HALF_LIFE_DAYS))
    return 0.0


def _importance(payload: JsonObject) -> float:
    """Its own importance if it has one, moved by the feedback that it has had."""
    feedback = payload.get("feedback")
    signals = feedback if isinstance(feedback, dict) else {}
    net = _number(signals.get("positive_signals"), 0) - _number(signals.get("negative_signals"), 0)
    return clip(_number(payload.get("base_importance"), 0.5) + math.tanh(net / 2) / 2)


def _number(value: object, default: float) -> float:
    return value if isinstance(value, int | float) else default
