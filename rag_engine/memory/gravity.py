"""Gravity: what a user habitually asks for, and how far one request departs from that."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rag_engine.policy.schemas import JsonObject, clip
from rag_engine.storage import chat_memory

LONG_RUN_SHARE = 0.55
FEEDBACK_SHARE = 0.30
RECENT_SHARE = 0.15
RECENT_MESSAGES = 200
FEEDBACK_DOUBT = 1
"""Added to a tag's count of signals, so that one signal says less than ten."""

UNKNOWN_MISALIGNMENT = 0.3
LABELS = ((0.15, "aligned"), (0.4, "mild_escape"), (0.7, "strong_escape"))
OUTRANKS_HABIT = 0.4
HINT = "This request departs from the user's usual patterns: the explicit request outranks habit."

Weights = dict[str, float]


def compute_weights(memories: Sequence[JsonObject], preferences: Iterable[tuple[Iterable[str], float]]) -> Weights:
    """From the user's own messages, oldest first, and from the tags and importance of each preference card."""
    long_run = _frequencies(memories)
    for tags, importance in preferences:
        for tag in tags:
            long_run[tag] = clip(long_run.get(tag, 0.0) + importance, -1)

    net: Counter[str] = Counter()
    signals: Counter[str] = Counter()
    for memory in memories:
        positive, negative = chat_memory.signals_of(memory)
        for tag in chat_memory.tags_of(memory):
            net[tag] += positive - negative
            signals[tag] += positive + negative

    recent = _frequencies(memories[-RECENT_MESSAGES:])
    return {
        tag: round(
            LONG_RUN_SHARE * long_run[tag]
            + FEEDBACK_SHARE * net[tag] / (signals[tag] + FEEDBACK_DOUBT)
            + RECENT_SHARE * recent.get(tag, 0.0),
            4,
        )
        for tag in sorted(long_run)
    }


def read_weights(card: JsonObject) -> Weights:
    stored = chat_memory.as_object(card.get("weights"))
    return {
        tag: clip(chat_memory.as_number(value), -1) for tag, value in stored.items() if isinstance(value, int | float)
    }


def misalignment(tags: Iterable[str], weights: Mapping[str, float]) -> tuple[float, str]:
    """The share of the known tags that have no pull, and its label."""
    if not weights:
        return 0.0, "no_gravity"
    known = [weights[tag] for tag in tags if tag in weights]
    share = sum(weight <= 0 for weight in known) / len(known) if known else UNKNOWN_MISALIGNMENT
    return share, next((label for bound, label in LABELS if share < bound), "disconnected")


def _frequencies(memories: Sequence[JsonObject]) -> Weights:
    """1 for the commonest tag."""
    counts = Counter(tag for memory in memories for tag in chat_memory.tags_of(memory))
    most = max(counts.values(), default=1)
    return {tag: count / most for tag, count in counts.items()}
