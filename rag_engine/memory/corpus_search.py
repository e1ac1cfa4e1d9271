"""Finds passages in the corpus."""

from collections.abc import Callable, Collection, Iterable

from rag_engine.errors import BadInput
from rag_engine.memory.relevance import Wording, folded, in_falling_order
from rag_engine.policy.reply import Fact
from rag_engine.settings import Settings
from rag_engine.storage import chat_memory
from rag_engine.storage.corpus import is_corpus, passage_text
from rag_engine.storage.index import Point, QdrantRefusal
from rag_engine.storage.stores import Stores
from rag_engine.storage.vectors import EmbedderMismatch

SPARE_HITS = 4
"""Fetched beyond `top_k`, since two files may hold the same passage."""
RARE_HITS = 3
"""A code that no more hits than this have names them."""
BUDGET_CHARS = 5_000
BUDGET_HITS = 8


def list_collections(stores: Stores, settings: Settings, only: Collection[str] | None = None) -> list[str]:
    """The collections that count as corpus. `only` has a persona's, by name or alias."""
    names = {name: stores.vectors.known_as(name) for name in stores.vectors.names()}
    return [name for name, known in names.items() if is_corpus(known, settings) and (only is None or known & {*only})]


def unified_retrieve(
    stores: Stores, collections: Iterable[str], text: str, top_k: int, threshold: float, warn: Callable[[str], None]
) -> list[Fact]:
    """The best passages of these collections together. One that cannot be searched is skipped with a warning."""
    wording, found = Wording.of(text), list[Fact]()
    for collection in collections:
        try:
            hits = stores.vectors.search(collection, text, top_k + SPARE_HITS)
        except (EmbedderMismatch, QdrantRefusal, BadInput) as error:
            warn(f"the collection {collection} is skipped: {error}")
            continue
        # A migration leaves the old memory behind under a name of its own, with no alias to tell it by.
        passages = [
            _as_fact(hit, collection, wording) for hit in hits if not chat_memory.is_personal_record(hit.payload)
        ]
        if len(passages) < len(hits):
            warn(f"the collection {collection} holds personal records, which are left out: see RAG_CORPUS_DENYLIST")
        found += _relevant(passages, wording, threshold)
    distinct: dict[str, Fact] = {}
    for fact in sorted(found, key=lambda fact: -fact.score):
        distinct.setdefault(folded(fact.text), fact)
    return [fact for text, fact in distinct.items() if text][:top_k]


def within_budget(facts: list[Fact], top_k: int) -> list[Fact]:
    """For a request that names no `top_k`. Passages that we did not cut may have any length, and are not counted."""
    left, kept = BUDGET_CHARS * max(1, top_k / BUDGET_HITS), list[Fact]()
    for fact in facts:
        if (size := len(fact.text) if "document_id" in fact.payload else 0) <= left:
            kept.append(fact)
            left -= size
    return kept


def _relevant(ranked: list[Fact], wording: Wording, threshold: float) -> list[Fact]:
    """The fusion's order, down to the last that meets the threshold. The few with a code of the query's go first."""
    codes = {fact.id: wording.codes_shared(fact.text) for fact in ranked}
    most = max(codes.values(), default=0)
    exact = [fact for fact in ranked if codes[fact.id] == most]
    if len(exact) <= RARE_HITS:
        ranked = [*exact, *(fact for fact in ranked if codes[fact.id] < most)]
    return [fact for fact in in_falling_order(ranked) if fact.score >= threshold]


def _as_fact(hit: Point, collection: str, wording: Wording) -> Fact:
    payload, text = hit.payload, passage_text(hit.payload)
    title, page = chat_memory.as_text(payload.get("title")), payload.get("page")
    named = (payload.get(key) for key in ("source", "url", "title", "id", "document_id"))
    return Fact(
        id=hit.id,
        text=text,
        collection=collection,
        score=wording.relevance(hit.score, f"{title}\n{text}"),
        payload=payload,
        document=str(next((name for name in named if name and isinstance(name, str | int)), "")),
        title=title,
        heading=chat_memory.as_text(payload.get("heading")),
        page=page if type(page) is int else None,
    )
