"""Personal memory: logging, search, feedback, and the profiles that are built from it."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rag_engine.api.deps import EngineDep, Id, PersonaQuery, ScopedBody, Text, resolve_scope
from rag_engine.api.key_scopes import ADMIN, CHAT
from rag_engine.api.memory_shapes import Hits, Search, TagList
from rag_engine.llm.chat import Json
from rag_engine.memory import profiles
from rag_engine.memory.temporal import pause_since
from rag_engine.policy.schemas import Scope
from rag_engine.runtime.answer_feedback import FeedbackOutcome, give_feedback
from rag_engine.settings import Folded
from rag_engine.storage.feedback import Signal
from rag_engine.storage.reindex import Cursor, count_records, reindex_page
from rag_engine.storage.stores import Stores

router = APIRouter(tags=["memory"])

DEFAULT_SOURCE = "frontend"
IDENTITY_SOURCE = "frontend/identity"
NAME_PREFIX = "FULL_NAME:"
NO_MEMORY = "no user is named, so there is no personal memory: send user_id or X-User-Id"


class LogBody(ScopedBody):
    text: Text | None = None
    input: Text | None = Field(default=None, description="Another name for `text`")
    source: Id | None = DEFAULT_SOURCE
    tags: TagList | None = None


class MemorySearch(ScopedBody, Search):
    pass


class MemoryFeedbackBody(ScopedBody):
    memory_id: Id
    signal: Annotated[Signal, Folded]
    tag: Id | None = None


class AnswerFeedbackBody(ScopedBody):
    message: Text | None = None


class ReindexBody(BaseModel):
    cursor: Cursor | None = Field(default=None, description="The `next` of the previous answer")


@router.post("/log", openapi_extra=CHAT)
def log(body: LogBody, engine: EngineDep, persona: PersonaQuery) -> Json:
    text = next((text for text in (body.text, body.input) if text and text.strip()), None)
    if text is None:
        return {"status": "empty"}
    stores, scope, now = engine.stores, body.scope(engine, persona), datetime.now(UTC)
    is_name = body.source == IDENTITY_SOURCE and text.lstrip().upper().startswith(NAME_PREFIX)
    if not scope.user_id and (is_name or not body.thread_id):
        return {"status": "not_stored", "id": None, "warnings": [NO_MEMORY]}
    if is_name:
        return _log_name(stores, scope, text.lstrip()[len(NAME_PREFIX) :].strip(), now)
    with stores.db.write() as connection:
        source, thread_id = body.source or DEFAULT_SOURCE, body.thread_id or ""
        message_id = stores.transcript.append(connection, scope, text, source, thread_id, now, body.tags or ())
    stores.outbox.wake()
    return {"status": "ok", "id": message_id, **({} if scope.user_id else {"warnings": [NO_MEMORY]})}


def _log_name(stores: Stores, scope: Scope, name: str, now: datetime) -> Json:
    if not name:
        return {"status": "empty"}
    fields = {"text": f"The user's name is {name}.", "payload": {"full_name": name}, "base_importance": 1.0}
    card = stores.cards.save(scope, "user_identity", now, fields)
    stores.outbox.wake()
    return {"status": "ok", "id": card.id}


@router.post("/retrieve_memory", openapi_extra=CHAT)
def retrieve_memory(body: MemorySearch, engine: EngineDep, persona: PersonaQuery) -> Hits:
    top_k, threshold = body.bounds(engine.settings)
    scope = body.scope(engine, persona)
    if not scope.user_id:
        return Hits.of((), top_k, [NO_MEMORY])
    return Hits.of(engine.memory.search_memory(scope, body.query, top_k, threshold), top_k)


@router.post("/memory_feedback", openapi_extra=CHAT)
def memory_feedback(body: MemoryFeedbackBody, engine: EngineDep, persona: PersonaQuery) -> Json:
    stores, scope = engine.stores, body.scope(engine, persona)
    memory = stores.feedback.look_up(scope, body.memory_id)
    if isinstance(memory, str):
        return {"status": "ok", "note": memory}
    with stores.db.write() as connection:
        rated = stores.feedback.add(connection, scope, memory, body.signal, body.tag, datetime.now(UTC))
    stores.outbox.wake()
    return {"status": "ok", **vars(rated)}


@router.post("/rag/feedback", openapi_extra=CHAT)
def answer_feedback(body: AnswerFeedbackBody, engine: EngineDep, persona: PersonaQuery) -> FeedbackOutcome:
    scope = body.scope(engine, persona)
    return give_feedback(engine, scope, body.thread_id or "", body.message or "", datetime.now(UTC))


@router.post("/gravity/rebuild", openapi_extra=CHAT)
def rebuild_gravity(body: ScopedBody, engine: EngineDep, persona: PersonaQuery) -> Json:
    scope = body.scope(engine, persona)
    weights = profiles.rebuild_gravity(engine.stores, scope, datetime.now(UTC))
    return {"status": "ok", **dict(scope), "weights": weights}


@router.post("/vb_desire/rebuild", openapi_extra=CHAT)
def rebuild_desire(body: ScopedBody, engine: EngineDep, persona: PersonaQuery) -> Json:
    scope = body.scope(engine, persona)
    card = profiles.rebuild_desire(engine.stores, scope, datetime.now(UTC))
    return {"status": "ok", **dict(scope), "card": {**card.as_payload(), "id": card.id}}


@router.get("/temporal/{user_id:path}", openapi_extra=CHAT)
def temporal(user_id: Id, engine: EngineDep, persona: PersonaQuery) -> Json:
    scope = resolve_scope(engine, user_id, persona)
    with engine.stores.db.read() as connection:
        said = engine.stores.transcript.recent(connection, scope) if scope.user_id else []
    return {**dict(scope), **dict(pause_since(said[0].created_at if said else None, datetime.now(UTC)))}


@router.post("/reindex", openapi_extra=ADMIN)
def reindex(body: ReindexBody, engine: EngineDep) -> Json:
    """One page of `rag-engine reindex`. The first also gives the total."""
    total = None if body.cursor else count_records(engine.stores)
    checked, following = reindex_page(engine.stores, body.cursor or Cursor())
    return {"status": "ok", "checked": checked, "total": total, "next": following}
