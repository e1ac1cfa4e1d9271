"""The passages that a reply's prompt held, as every route shows them."""

from collections.abc import Iterable

from pydantic import JsonValue

from rag_engine.policy.reply import Fact


def sources_of(facts: Iterable[Fact]) -> list[JsonValue]:
    return [
        {
            "document": fact.document or fact.id,
            "title": fact.title or None,
            "heading": fact.heading or None,
            "page": fact.page,
            "passage": fact.text,
            "collection": fact.collection,
            "id": fact.id,
            "score": fact.score,
        }
        for fact in facts
        if not fact.personal and fact.collection
    ]
