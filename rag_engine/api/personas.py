"""Personas, their stances, and which thread has which."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field, StringConstraints

from rag_engine.api.deps import EngineDep, Id, PersonaQuery, ScopedBody, Text, resolve_scope
from rag_engine.api.key_scopes import ADMIN, CHAT
from rag_engine.errors import BadInput, Conflict
from rag_engine.llm.chat import Json
from rag_engine.personas.character_cards import CardEdit
from rag_engine.policy import persona_state
from rag_engine.policy.decision import Stance
from rag_engine.policy.persona_state import PersonaState, ResetPart
from rag_engine.policy.schemas import JsonObject, Name, PersonaDefinition, PinnedAnswer, Rules, Scope, Sliders
from rag_engine.policy.stance import ledger
from rag_engine.runtime.deletion import delete
from rag_engine.runtime.engine import Engine
from rag_engine.storage.selection import DataSelection
from rag_engine.turn import LIVE

router = APIRouter(tags=["personas"])

Lane = Literal["live", "shadow"]


def _scope(user_id: Id, persona_id: Id, engine: EngineDep) -> Scope:
    if not (user_id and persona_id):
        raise BadInput(f"{'persona_id' if user_id else 'user_id'}: must not be blank")
    return resolve_scope(engine, user_id, persona_id)


PersonaScope = Annotated[Scope, Depends(_scope)]


class PersonaView(BaseModel):
    definition: PersonaDefinition
    state: PersonaState
    effective: Sliders


class PersonaEdit(BaseModel):
    """What is left out stays as it is: a single slider or a single extension may be sent."""

    name: Annotated[str, StringConstraints(max_length=200)] | None = None
    description: Text | None = None
    sliders: Sliders | None = None
    instructions: Text | None = Field(default=None, description="null or an empty text removes them")
    rules: Rules | None = Field(default=None, description="All of them. null or an empty list removes them")
    role_overlay: Text | None = Field(default=None, description="null or an empty text removes it")
    collections: Annotated[tuple[Name, ...], Field(max_length=200)] | None = Field(
        default=None, description="The corpus that it may quote. null is all of it, and an empty list none"
    )
    extensions: dict[Id, JsonObject | None] | None = Field(default=None, description="null removes a section")
    card: CardEdit | None = None
    if_match_updated_at: datetime | None = Field(
        default=None, description="409 unless this is still its `updated_at`, which is null until it is first saved"
    )

    def applied_to(self, old: PersonaDefinition) -> PersonaDefinition:
        if "if_match_updated_at" in self.model_fields_set and self.if_match_updated_at != old.updated_at:
            raise Conflict(f"persona {old.persona_id} was {'changed' if old.updated_at else 'deleted'} in the meantime")
        extensions = {**old.extensions, **(self.extensions or {})}
        new = old.but(
            **self.model_dump(include={"name", "description"}, exclude_none=True),
            sliders=old.sliders.but(**self.sliders.model_dump(exclude_unset=True)) if self.sliders else old.sliders,
            instructions=(self.instructions or "") if "instructions" in self.model_fields_set else old.instructions,
            rules=(self.rules or ()) if "rules" in self.model_fields_set else old.rules,
            role_overlay=(self.role_overlay or None) if "role_overlay" in self.model_fields_set else old.role_overlay,
            collections=self.collections if "collections" in self.model_fields_set else old.collections,
            extensions={plugin: section for plugin, section in extensions.items() if section is not None},
        )
        return self.card.applied_to(new) if self.card else new


class ResetBody(BaseModel):
    parts: list[ResetPart] = Field(default_factory=list, description="None named: all of them")


class Pin(BaseModel):
    pinned: bool


def _view(engine: Engine, scope: Scope, lane: str = LIVE) -> PersonaView:
    definition, state = engine.personas.load(scope, lane, datetime.now(UTC))
    return PersonaView(definition=definition, state=state, effective=persona_state.effective(definition.sliders, state))


def _stances(engine: Engine, scope: Scope) -> dict[str, tuple[Stance, ...]]:
    return {"stances": ledger.enter(_view(engine, scope).state.stance_commitments, (), datetime.now(UTC))}


@router.get("/personas/{user_id}", openapi_extra=CHAT)
def list_personas(user_id: Id, engine: EngineDep) -> dict[str, list[PersonaView]]:
    definitions = engine.personas.definitions(resolve_scope(engine, user_id).user_id)
    return {"personas": [_view(engine, definition.scope) for definition in definitions]}


@router.get("/personas/{user_id}/{persona_id}", openapi_extra=CHAT)
def get_persona(scope: PersonaScope, engine: EngineDep, lane: Lane = "live") -> PersonaView:
    return _view(engine, scope, lane)


@router.put("/personas/{user_id}/{persona_id}", openapi_extra=ADMIN)
def put_persona(scope: PersonaScope, body: PersonaEdit, engine: EngineDep) -> PersonaView:
    engine.personas.edit(scope, body.applied_to)
    return _view(engine, scope)


@router.delete("/personas/{user_id}/{persona_id}", openapi_extra=ADMIN)
def delete_persona(scope: PersonaScope, engine: EngineDep) -> Json:
    """With its chats, its memory and its cards. A preset comes back as it was at first."""
    deleted = delete(engine, DataSelection(**dict(scope)))
    return {"status": "ok", "deleted": scope.persona_id, "counts": deleted.counts, "warnings": deleted.warnings}


@router.post("/personas/{user_id}/{persona_id}/reset", openapi_extra=ADMIN)
def reset_persona(scope: PersonaScope, engine: EngineDep, body: ResetBody | None = None) -> PersonaView:
    engine.personas.reset(scope, body.parts if body else ())
    return _view(engine, scope)


@router.get("/personas/{user_id}/{persona_id}/stances", openapi_extra=CHAT)
def list_stances(scope: PersonaScope, engine: EngineDep) -> dict[str, tuple[Stance, ...]]:
    return _stances(engine, scope)


@router.post("/personas/{user_id}/{persona_id}/stances", openapi_extra=ADMIN)
def add_stance(scope: PersonaScope, body: PinnedAnswer, engine: EngineDep) -> dict[str, tuple[Stance, ...]]:
    engine.personas.add_stance(scope, ledger.pinned(body.question, body.position, datetime.now(UTC), body.reason))
    return _stances(engine, scope)


@router.patch("/personas/{user_id}/{persona_id}/stances/{stance_id}", openapi_extra=ADMIN)
def pin_stance(scope: PersonaScope, stance_id: Id, body: Pin, engine: EngineDep) -> dict[str, tuple[Stance, ...]]:
    engine.personas.pin_stance(scope, stance_id, body.pinned)
    return _stances(engine, scope)


@router.delete("/personas/{user_id}/{persona_id}/stances/{stance_id}", openapi_extra=ADMIN)
def remove_stance(scope: PersonaScope, stance_id: Id, engine: EngineDep) -> Json:
    engine.personas.remove_stance(scope, stance_id)
    return {**_stances(engine, scope), "counts": {"stances": 1}}


@router.post("/threads/{thread_id}/persona", openapi_extra=CHAT)
def assign_persona(thread_id: Id, body: ScopedBody, engine: EngineDep, persona: PersonaQuery) -> Json:
    if not (body.named_persona or persona):
        raise BadInput("persona_id: Field required")
    scope = body.scope(engine, persona)
    engine.stores.threads.assign(scope, thread_id)
    return {"status": "ok", "thread_id": thread_id, "persona_id": scope.persona_id}
