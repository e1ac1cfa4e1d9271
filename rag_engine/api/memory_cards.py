"""Cards: what is known of a user for good, and how they want to be answered."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from rag_engine.api.deps import EngineDep, Id, PersonaQuery, ScopedBody, Text, resolve_scope
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.memory_shapes import TagList
from rag_engine.errors import BadInput, Conflict
from rag_engine.llm.chat import Json
from rag_engine.policy.schemas import JsonObject
from rag_engine.runtime import deletion
from rag_engine.storage.chat_memory import SINGLETON, as_time, stamp
from rag_engine.storage.memory_cards import Card

router = APIRouter(tags=["cards"])

_CONTENT = {"text", "tags", "base_importance", "payload"}


class CardBody(ScopedBody):
    kind: Id
    topic_key: Id | None = SINGLETON
    text: Text | None = None
    tags: TagList | None = None
    base_importance: float | None = Field(default=None, ge=-1e6, le=1e6)
    payload: JsonObject | None = None
    if_match_updated_at: Id | None = Field(default=None, description="Write only if the card still has this time")


@router.get("/cards/{user_id:path}", openapi_extra=CHAT)
def list_cards(
    user_id: Id,
    engine: EngineDep,
    persona: PersonaQuery,
    kinds: Annotated[list[Id] | None, Query(description="Comma-separated", max_length=100)] = None,
    limit: Annotated[int, Query(ge=0, le=100_000, description="0: all")] = 50,
) -> Json:
    scope = resolve_scope(engine, user_id, persona)
    wanted = {kind.strip() for listed in kinds or () for kind in listed.split(",")} - {""}
    items = [_item(card) for card in engine.stores.cards.current(scope, wanted)[: limit or None]]
    return {"status": "ok", **dict(scope), "count": len(items), "items": items}


@router.post("/cards/{user_id:path}", openapi_extra=CHAT)
def save_card(user_id: Id, body: CardBody, engine: EngineDep, persona: PersonaQuery) -> Json:
    """A field that is left out keeps its value."""
    if not body.kind:
        raise BadInput("kind: must not be empty")
    expected = as_time(body.if_match_updated_at)
    if body.if_match_updated_at and expected is None:
        raise Conflict("if_match_updated_at: not the time of any version of the card; read it again")
    scope = body.model_copy(update={"user_id": user_id}).scope(engine, persona)
    fields = {name: value for name in _CONTENT if (value := getattr(body, name)) is not None}
    card = engine.stores.cards.save(scope, body.kind, datetime.now(UTC), fields, body.topic_key or SINGLETON, expected)
    engine.stores.outbox.wake()
    return {"status": "ok", "card_id": card.id, "kind": card.kind, "topic_key": card.topic_key, **_times(card)}


@router.delete("/cards/{user_id:path}/{card_id}", openapi_extra=CHAT)
def delete_card(user_id: Id, card_id: Id, engine: EngineDep, persona: PersonaQuery) -> Json:
    deleted = deletion.delete_card(engine, resolve_scope(engine, user_id, persona), card_id)
    return {"status": "ok", "deleted": card_id, "counts": deleted.counts, "warnings": deleted.warnings}


def _item(card: Card) -> Json:
    shown = card.model_dump(include={"id", "kind", "topic_key", "source", "tags", "text"})
    return {**shown, **_times(card), "payload": card.as_payload()}


def _times(card: Card) -> Json:
    return {"created_at": stamp(card.created_at), "updated_at": stamp(card.updated_at)}
