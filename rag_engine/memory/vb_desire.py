"""What a user keeps asking for, and how the answers were received."""

from collections import Counter
from collections.abc import Sequence

from pydantic import JsonValue

from rag_engine.policy.schemas import JsonObject, clip
from rag_engine.storage import chat_memory
from rag_engine.storage.tagging import family

FAMILIES = ("intent", "format", "topic")
TOP = 5
DOUBT = 2
"""Added to a count, so that one well-received request is not yet a preference."""


def compute_profile(memories: Sequence[JsonObject]) -> JsonObject:
    """The fields of the `vb_desire_profile` card, from the user's own messages."""
    patterns = {name: _patterns(memories, name) for name in FAMILIES}
    signals = [chat_memory.signals_of(memory) for memory in memories]
    return {
        "request_patterns": {f"by_{name}": [*rows] for name, rows in patterns.items()},
        "inferred_preferences": {
            "preferred_format": next(iter(_liked(patterns["format"])), None),
            "preferred_intents": _liked(patterns["intent"]),
            "preferred_topics": _liked(patterns["topic"]),
            "avoided": [f"{name}:{row['key']}" for name, rows in patterns.items() for row in rows if _score(row) < 0],
        },
        "source_stats": {
            "total_utterances": len(memories),
            "total_feedback_events": sum(map(sum, signals)),
        },
    }


def read_bias(card: JsonObject) -> dict[str, float]:
    """Tag → -1..1. An older card may give a key with its family or without."""
    patterns = chat_memory.as_object(card.get("request_patterns"))
    return {
        f"{name}:{chat_memory.as_text(row.get('key')).removeprefix(f'{name}:')}": clip(_score(row), -1)
        for name in FAMILIES
        if isinstance(rows := patterns.get(f"by_{name}"), list)
        for row in map(chat_memory.as_object, rows)
    }


def _patterns(memories: Sequence[JsonObject], name: str) -> list[JsonObject]:
    count: Counter[str] = Counter()
    positive: Counter[str] = Counter()
    negative: Counter[str] = Counter()
    for memory in memories:
        for_it, against = chat_memory.signals_of(memory)
        for key in family(chat_memory.tags_of(memory), name):
            count[key] += 1
            positive[key] += for_it
            negative[key] += against
    return [
        {
            "key": key,
            "count": count[key],
            "positive_feedback": positive[key],
            "negative_feedback": negative[key],
            "score": (positive[key] - negative[key]) / (count[key] + DOUBT),
        }
        for key in sorted(count, key=lambda key: (-count[key], negative[key] - positive[key], key))[:TOP]
    ]


def _score(row: JsonObject) -> float:
    return chat_memory.as_number(row.get("score"))


def _liked(rows: list[JsonObject]) -> list[JsonValue]:
    return [row["key"] for row in sorted(rows, key=_score, reverse=True) if _score(row) > 0]
