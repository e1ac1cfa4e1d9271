"""Character cards in and out."""

from typing import Annotated, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from pydantic import Field

from rag_engine.api.deps import EngineDep, Id, PersonaQuery, resolve_scope
from rag_engine.api.key_scopes import ADMIN, CHAT
from rag_engine.api.personas import PersonaScope
from rag_engine.errors import NotFound
from rag_engine.personas.card_format import read_card
from rag_engine.personas.card_play import greetings
from rag_engine.personas.character_cards import CardEdit, current_card, stated, to_card, to_persona
from rag_engine.personas.free_ids import add_new, free_id
from rag_engine.personas.limit_drafts import draft_limits
from rag_engine.policy.presets import PRESET_IDS
from rag_engine.policy.schemas import Frozen, PersonaDefinition, Rules
from rag_engine.runtime.engine import Engine
from rag_engine.settings import Folded
from rag_engine.size_limits import MAX_MESSAGE_CHARS

router = APIRouter(tags=["personas"])

_FILE = {"schema": {"type": "string", "format": "binary"}}


@router.post(
    "/personas/{user_id}/import",
    openapi_extra={**ADMIN, "requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}},
)
async def import_card(
    user_id: Id, request: Request, engine: EngineDep, persona_id: PersonaQuery
) -> dict[str, PersonaDefinition]:
    """The body is the card's file. It becomes a new persona, or replaces the definition that `persona_id` names."""
    file = await request.body()
    return {"definition": await run_sync(_import, engine, user_id, persona_id, file)}


@router.get(
    "/personas/{user_id}/{persona_id}/export", responses={200: {"content": {"image/png": _FILE}}}, openapi_extra=ADMIN
)
def export_card(
    scope: PersonaScope, engine: EngineDep, format: Annotated[Literal["json", "png"], Folded] = "json"
) -> Response:
    persona = engine.personas.definition(scope)
    if not (persona.created_at or persona.shared or scope.persona_id in PRESET_IDS):
        raise NotFound(f"user {scope.user_id} has no persona {scope.persona_id}")
    card = to_card(persona)
    content, media_type = (card.to_png(), "image/png") if format == "png" else (card.to_json(), "application/json")
    disposition = f'attachment; filename="{free_id(scope.persona_id, ())}.{format}"'
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})


@router.get("/personas/{user_id}/{persona_id}/greetings", openapi_extra=CHAT)
def list_greetings(scope: PersonaScope, engine: EngineDep) -> dict[str, list[str]]:
    """What a new thread may open with: a card's `first_mes`, and then its alternate greetings."""
    return {"greetings": greetings(engine.personas.definition(scope))}


class UnsavedSheet(Frozen):
    """What is left out is taken from the stored persona."""

    role_overlay: str | None = Field(default=None, max_length=MAX_MESSAGE_CHARS)
    card: CardEdit | None = None
    rules: Rules | None = None


@router.post("/personas/{user_id}/{persona_id}/draft-limits", openapi_extra=ADMIN)
def draft_its_limits(scope: PersonaScope, engine: EngineDep, edits: UnsavedSheet | None = None) -> dict[str, Rules]:
    """The limits that its sheet states and its rules lack. Nothing is stored."""
    persona, edits = engine.personas.definition(scope), edits or UnsavedSheet()
    persona = persona.but(role_overlay=edits.role_overlay or persona.role_overlay)
    persona = edits.card.applied_to(persona) if edits.card else persona
    sheet = stated(current_card(persona)) if persona.role_overlay else ""
    return {"rules": draft_limits(sheet, persona.rules if edits.rules is None else edits.rules)}


def _import(engine: Engine, user_id: str, persona_id: str | None, file: bytes) -> PersonaDefinition:
    card = read_card(file)
    scope = resolve_scope(engine, user_id, persona_id)
    if not persona_id:
        return add_new(engine.personas, to_persona(card, scope))
    persona, allowed = to_persona(card, scope), engine.personas.definition(scope).collections
    # A card must not widen what the persona that it replaces may quote.
    return engine.personas.save(persona if allowed is None else persona.but(collections=allowed))
