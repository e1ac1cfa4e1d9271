"""Rebuilds the gravity and vb_desire cards from every memory of a user and persona."""

from datetime import datetime

from rag_engine.memory import gravity, vb_desire
from rag_engine.policy.schemas import JsonObject, Scope
from rag_engine.storage import chat_memory
from rag_engine.storage.memory_cards import Card
from rag_engine.storage.stores import Stores

PREFERENCE_KINDS = ("preference", "style", "style_mode")
_NEEDED = ("tags", "user_tags", "feedback", "created_at")


def rebuild_gravity(stores: Stores, scope: Scope, now: datetime) -> gravity.Weights:
    memories = _memories(stores, scope)
    preferences = [
        ({*card.tags, *stores.tagger.tags(card.text, card.source)} - {"card", card.kind}, card.base_importance)
        for card in stores.cards.current(scope, PREFERENCE_KINDS)
    ]
    weights = gravity.compute_weights(memories, preferences)
    fields = {"source": chat_memory.GRAVITY_SOURCE, "text": "Gravity profile", "payload": {"weights": weights}}
    stores.cards.save(scope, chat_memory.GRAVITY_KIND, now, fields)
    stores.outbox.wake()
    return weights


def rebuild_desire(stores: Stores, scope: Scope, now: datetime) -> Card:
    profile = vb_desire.compute_profile(_memories(stores, scope))
    fields = {"source": chat_memory.DESIRE_SOURCE, "text": "Request patterns", "payload": profile}
    card = stores.cards.save(scope, chat_memory.DESIRE_KIND, now, fields)
    stores.outbox.wake()
    return card


def _memories(stores: Stores, scope: Scope) -> list[JsonObject]:
    """Oldest first, and without their texts, which would be most of the memory used."""
    stores.outbox.catch_up(scope.user_id)
    found = [
        {name: point.payload.get(name) for name in _NEEDED}
        for point in stores.vectors.scroll(chat_memory.MEMORY, chat_memory.memories_in(scope))
        if chat_memory.is_memory_of(point.payload, scope)
    ]
    return sorted(found, key=lambda memory: chat_memory.as_time(memory["created_at"]) or chat_memory.EPOCH)
