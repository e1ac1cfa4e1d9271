"""Retrieval: personal memory, the corpus, cards and the user's habits, gathered for one turn."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from rag_engine.errors import BadInput, StoreUnavailable
from rag_engine.memory import gravity, temporal, vb_desire
from rag_engine.memory.card_prompt import PROMPT_CARDS, standing_lines
from rag_engine.memory.context import Context, Query
from rag_engine.memory.corpus_search import list_collections, unified_retrieve, within_budget
from rag_engine.memory.explanation import explain
from rag_engine.memory.follow_ups import FollowUp, follow_up
from rag_engine.memory.overlay import overlay_hint
from rag_engine.memory.recall import Leanings, Recall
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import Scope
from rag_engine.settings import Settings
from rag_engine.storage import chat_memory
from rag_engine.storage.memory_cards import Card, latest
from rag_engine.storage.stores import Stores
from rag_engine.storage.transcript import OPENING_CHARS, Said

log = logging.getLogger(__name__)

CATCH_UP_SECONDS = 3
KNOWN_SCOPES = 10_000

CONTEXT_KINDS = (*PROMPT_CARDS, chat_memory.GRAVITY_KIND, chat_memory.DESIRE_KIND)


class UnifiedRetriever:
    def __init__(self, stores: Stores, settings: Settings) -> None:
        self._stores = stores
        self._settings = settings
        self._logged: set[str] = set()
        self._with_memories: set[Scope] = set()

    def retrieve(self, query: Query) -> Context:
        """Without Qdrant it still gives what SQL holds, and a warning."""
        stores, scope = self._stores, query.scope
        top_k = self._settings.retrieve_top_k if query.top_k is None else query.top_k
        threshold = self._settings.retrieve_threshold
        warnings: list[str] = []
        cards, earlier = self._read_sql(query) if query.personal else ([], [])
        leanings = self._leanings(query.text, cards)
        asked = cache(partial(follow_up, query.text, query.earlier))
        recall: Recall | None = None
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
                if top_k and self._has_memories(scope):
                    recall = Recall(stores.vectors, scope, threshold, leanings, [query.text, *asked().subject])
                    personal = asked().search(partial(recall.search, top_k=top_k), stores.vectors.embedder)
        with _going_on_without("the corpus", warnings):
            if top_k and (collections := list_collections(stores, self._settings, query.collections)):
                passages = self._passages(query, collections, asked(), top_k, warnings)

        personal, passages = _share(personal, passages, top_k)
        if recall and personal:
            with _going_on_without("the order of memories", warnings):
                personal = recall.brought_up_to_date(personal, room=max(min(2, top_k), top_k - len(passages)))
        self._log_new(warnings)
        facts = sorted([*personal, *passages[: top_k - len(personal)]], key=lambda fact: fact.score, reverse=True)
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
            warnings=tuple(dict.fromkeys(warnings)),
        )

    def search_memory(self, scope: Scope, text: str, limit: int, threshold: float | None = None) -> list[Fact]:
        """Ranked as for a turn. It raises StoreUnavailable while Qdrant is down."""
        self._stores.outbox.catch_up(scope.user_id)
        if not self._has_memories(scope):
            return []
        leanings = self._leanings(
            text, self._stores.cards.current(scope, (chat_memory.GRAVITY_KIND, chat_memory.DESIRE_KIND))
        )
        threshold = self._settings.retrieve_threshold if threshold is None else threshold
        return Recall(self._stores.vectors, scope, threshold, leanings).search(text, limit)

    def _has_memories(self, scope: Scope) -> bool:
        """Spares the embedder where there is nothing to search. Only a yes is kept, since a stale one hides nothing."""
        if scope in self._with_memories:
            return True
        if found := self._stores.vectors.count(chat_memory.MEMORY, chat_memory.memories_in(scope)) > 0:
            if len(self._with_memories) >= KNOWN_SCOPES:
                self._with_memories.clear()
            self._with_memories.add(scope)
        return found

    def _passages(
        self, query: Query, collections: list[str], asked: FollowUp, top_k: int, warnings: list[str]
    ) -> list[Fact]:
        stores, threshold = self._stores, self._settings.retrieve_threshold
        find = partial(unified_retrieve, stores, collections, top_k=top_k, threshold=threshold, warn=warnings.append)
        found = asked.search(find, stores.vectors.embedder)
        return within_budget(found, top_k) if query.top_k is None else found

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
            gravity.read_weights(newest.get(chat_memory.GRAVITY_KIND, {})),
            vb_desire.read_bias(newest.get(chat_memory.DESIRE_KIND, {})),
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


def _share(personal: list[Fact], passages: list[Fact], top_k: int) -> tuple[list[Fact], list[Fact]]:
    """Each side is sure of half the places: a user's earlier questions resemble a new one more than its answer does."""
    half = top_k // 2
    rest = sorted([*personal[half:], *passages[half:]], key=lambda fact: fact.score, reverse=True)
    kept = [*personal[:half], *passages[:half], *rest][:top_k]
    return [fact for fact in kept if fact.personal], [fact for fact in kept if not fact.personal]
