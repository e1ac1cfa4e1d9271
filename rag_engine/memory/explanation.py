"""`meta_explanation`: why a turn got the context that it did."""

from collections import Counter
from collections.abc import Sequence

from rag_engine.memory.temporal import Pause
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import JsonObject
from rag_engine.storage import chat_memory
from rag_engine.storage.tagging import family
from rag_engine.storage.transcript import Said

UNKNOWN = "unknown"


def explain(
    tags: Sequence[str], facts: Sequence[Fact], gravity: tuple[float, str], pause: Pause, earlier: Sequence[Said]
) -> JsonObject:
    personal = [fact for fact in facts if fact.personal]
    signals = [chat_memory.signals_of(fact.payload) for fact in personal]
    topics = {*tags, *(tag for fact in personal for tag in chat_memory.tags_of(fact.payload))}
    usual = Counter(value for said in earlier for value in family(said.tags, "format")).most_common(1)
    historical = usual[0][0] if usual else UNKNOWN
    current = next(iter(family(tags, "format")), UNKNOWN)
    return {
        "query_tags": [*tags],
        "topic_tags": [f"topic:{topic}" for topic in sorted(family(topics, "topic"))],
        "summary": f"Personal memories used: {len(personal)}. Corpus passages used: {len(facts) - len(personal)}.",
        "feedback_summary": {
            "positive": sum(pair[0] for pair in signals),
            "negative": sum(pair[1] for pair in signals),
        },
        "gravity": {"misalignment": gravity[0], "label": gravity[1]},
        "temporal": pause.model_dump(),
        "consistency": {
            "historical_format": historical,
            "current_request_format": current,
            "format_shift": UNKNOWN not in (historical, current) and historical != current,
        },
    }
