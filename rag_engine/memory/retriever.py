"""Retrieval: personal memory, the corpus, cards and the user's habits, gathered for one turn."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean

from rag_engine.errors import BadInput, StoreUnavailable
from rag_engine.memory import gravity, temporal, vb_desire
from rag_engine.memory.card_prompt import PROMPT_CARDS, standing_lines
from rag_engine.memory.context import Context, Query
from rag_engine.memory.explanation import explain
from rag_engine.memory.overlay import overlay_hint
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import JsonObject, Scope, clip
from rag_engine.settings import Settings
from rag_engine.storage import points
from rag_engine.storage.cards import Card, latest
from rag_engine.storage.corpus import is_corpus, passage_text
from rag_engine.storage.index import QdrantRefusal
from rag_engine.storage.stores import Stores
from rag_engine.storage.transcript import OPENING_CHARS, Said
from rag_engine.storage.vectors import EmbedderMismatch

log = logging.getLogger(__name__)

FEEDBACK_NUDGE = 0.05
MAX_FEEDBACK_NUDGE = 0.15
TAG_NUDGE = 0.02
MAX_TAG_NUDGE = 0.06
GRAVITY_NUDGE = 0.05
DESIRE_NUDGE = 0.04

SPARE_HITS = 12
"""Fetched beyond `top_k`, so that a nudge can lift one of them."""
DEEP_SEARCH = 500
"""The second try, when the nearest memories are all repeats."""
CATCH_UP_SECONDS = 3

CONTEXT_KINDS = (*PROMPT_CARDS, points.GRAVITY_KIND, points.DESIRE_KIND)


@dataclass(frozen=True)
class Leanings:
    """What may nudge a memory's rank, besides its own feedback."""

    query_tags: Sequence[str] = ()
    gravity: Mapping[str, float] = field(default_factory=dict)
    desire: Mapping[str, float] = field(default_factory=dict)


def score_personal_hit(similarity: float, payload: JsonObject, leanings: Leanings) -> float:
    """The only ranking of personal memory. Each nudge is bounded, so none can make up for being off the subject."""
    tags = points.tags_of(payload)
    positive, negative = points.signals_of(payload)
    return (
        similarity
        + clip(FEEDBACK_NUDGE * (positive - negative), -MAX_FEEDBACK_NUDGE, MAX_FEEDBACK_NUDGE)
        + min(TAG_NUDGE * len(tags.intersection(leanings.query_tags)), MAX_TAG_NUDGE)
        + GRAVITY_NUDGE * _mean_weight(tags, leanings.gravity)
        + DESIRE_NUDGE * _mean_weight(tags, leanings.desire)
    )


def list_collections(stores: Stores, settings: Settings) -> list[str]:
    """The collections that count as corpus."""
    return [name for name in stores.vectors.names() if is_corpus(stores.vectors.known_as(name), settings)]


def unified_retrieve(
    stores: Stores, collections: Iterable[str], text: str, top_k: int, threshold: float, warn: Callable[[str], None]
) -> list[Fact]:
    """The best passages of these collections together. One that cannot be searched is skipped with a warning."""
    found = []
    for collection in collections:
        try:
            hits = stores.vectors.search(collection, text, top_k)
        except (EmbedderMismatch, QdrantRefusal, BadInput) as error:
            warn(f"the collection {collection} is skipped: {error}")
            continue
        # A migration leaves the old memory behind under a name of its own, with no alias to tell it by.
        passages = [hit for hit in hits if not points.is_personal_record(hit.payload)]
        if len(passages) < len(hits):
            warn(f"the collection {collection} holds personal records, which are left out: see RAG_CORPUS_DENYLIST")
        found += [
            Fact(id=hit.id, text=passage_text(hit.payload), collection=collection, score=hit.score, payload=hit.payload)
            for hit in passages
            if hit.score >= threshold
        ]
    return _best(found)[:top_k]


def retrieve_personal_memory(
    stores: Stores, scope: Scope, text: str, top_k: int, threshold: float, leanings: Leanings, leave_out: str = ""
) -> list[Fact]:
    """The scope's memories of what the user said, best first. The threshold applies to similarity, before nudges."""
    for limit in (top_k + SPARE_HITS, DEEP_SEARCH):
        hits = stores.vectors.search(points.MEMORY, text, limit, points.memories_in(scope))
        near = [hit for hit in hits if hit.score >= threshold]
        facts = (
            Fact(
                id=hit.id,
                text=points.as_text(hit.payload.get("text")),
                collection=points.MEMORY,
                score=score_personal_hit(hit.score, hit.payload, leanings),
                personal=True,
                payload=hit.payload,
            )
            for hit in near
            if points.is_memory_of(hit.payload, scope)
        )
        found = _best(facts, leave_out)
        if len(found) >= top_k or len(near) < limit:
            break
    return found[:top_k]


class UnifiedRetriever:
    def __init__(self, stores: Stores, settings: Settings) -> None:
        self._stores = stores
        self._settings = settings
        self._logged: set[str] = set()

    def retrieve(self, query: Query) -> Context:
        """Without Qdrant it still gives what SQL holds, and a warning."""
        stores, scope = self._stores, query.scope
        top_k = self._settings.retrieve_top_k if query.top_k is None else query.top_k
        threshold = self._settings.retrieve_threshold
        warnings: list[str] = []
        cards, earlier = self._read_sql(query) if query.personal else ([], [])
        leanings = self._leanings(query.text, cards)
        personal: list[Fact] = []
        passages: list[Fact] = []

        if query.personal:
            with _going_on_without("memory", warnings):
                if not stores.outbox.catch_up(scope.user_id, CATCH_UP_SECONDS):
                    # A deletion may be among what is waiting, so a search now could show what was deleted.
                    raise StoreUnavailable("it is still catching up with earlier writes")
                if older := stores.cards.older(scope):
                    cards = latest([*cards, *older])
                    leanings = self._leanings(query.text, cards)
                if top_k:
                    personal = retrieve_personal_memory(
                        stores, scope, query.text, top_k, threshold, leanings, leave_out=query.text
                    )
        if top_k:
            with _going_on_without("the corpus", warnings):
                collections = list_collections(stores, self._settings)
                passages = unified_retrieve(stores, collections, query.text, top_k, threshold, warnings.append)
        self._log_new(warnings)

        facts = _share(personal, passages, top_k)
        departure = gravity.misalignment(leanings.query_tags, leanings.gravity)
        pause = temporal.pause_since(earlier[0].created_at if earlier else None, query.now)
        hints = (
            overlay_hint(query.overlay),
            gravity.HINT if departure[0] >= gravity.OUTRANKS_HABIT else "",
            temporal.HINTS.get(pause.bucket, ""),
        )
        return Context(
            facts=tuple(facts),
            standing=standing_lines(cards),
            hints=tuple(filter(None, hints)),
            explanation=explain(leanings.query_tags, facts, departure, pause, earlier),
            warnings=tuple(warnings),
        )

    def search_memory(self, scope: Scope, text: str, limit: int, threshold: float | None = None) -> list[Fact]:
        """Ranked as for a turn. It raises StoreUnavailable while Qdrant is down."""
        self._stores.outbox.catch_up(scope.user_id)
        leanings = self._leanings(text, self._stores.cards.current(scope, (points.GRAVITY_KIND, points.DESIRE_KIND)))
        threshold = self._settings.retrieve_threshold if threshold is None else threshold
        return retrieve_personal_memory(self._stores, scope, text, limit, threshold, leanings)

    def _read_sql(self, query: Query) -> tuple[list[Card], list[Said]]:
        with self._stores.db.read() as connection:
            cards = self._stores.cards.stored(connection, query.scope, CONTEXT_KINDS)
            said = self._stores.transcript.recent(connection, query.scope)
        # A front end logs a message before it asks, and that is not the user's previous message.
        just_logged = bool(said) and said[0].logged and said[0].opening.strip() == query.text[:OPENING_CHARS].strip()
        return latest(cards), said[just_logged:]

    def _leanings(self, text: str, cards: Sequence[Card]) -> Leanings:
        newest = {card.kind: card.payload for card in reversed(cards)}
        return Leanings(
            self._stores.tagger.tags(text),
            gravity.read_weights(newest.get(points.GRAVITY_KIND, {})),
            vb_desire.read_bias(newest.get(points.DESIRE_KIND, {})),
        )

    def _log_new(self, warnings: Sequence[str]) -> None:
        """Once when a fault begins, not on every turn while it lasts."""
        for warning in set(warnings) - self._logged:
            log.warning("%s", warning)
        self._logged = set(warnings)


@contextmanager
def _going_on_without(what: str, warnings: list[str]) -> Iterator[None]:
    try:
        yield
    except (StoreUnavailable, BadInput) as error:
        warnings.append(f"answered without {what}: {error}")


def _mean_weight(tags: set[str], weights: Mapping[str, float]) -> float:
    return fmean([weights[tag] for tag in tags if tag in weights] or [0.0])


def _best(facts: Iterable[Fact], leave_out: str = "") -> list[Fact]:
    """Best first, and each text once."""
    distinct: dict[str, Fact] = {}
    for fact in sorted(facts, key=lambda fact: fact.score, reverse=True):
        distinct.setdefault(_folded(fact.text), fact)
    unwanted = ("", _folded(leave_out))
    return [fact for text, fact in distinct.items() if text not in unwanted]


def _folded(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!? ")


def _share(personal: list[Fact], passages: list[Fact], top_k: int) -> list[Fact]:
    """Each side is sure of half the places: a user's earlier questions resemble a new one more than its answer does."""
    half = top_k // 2
    rest = sorted([*personal[half:], *passages[half:]], key=lambda fact: fact.score, reverse=True)
    return sorted([*personal[:half], *passages[:half], *rest][:top_k], key=lambda fact: fact.score, reverse=True)
