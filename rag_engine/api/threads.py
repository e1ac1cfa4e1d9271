"""Threads and their transcripts. A named thread needs `user_id` only if two users share the name."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, StrictInt, StringConstraints

from rag_engine.api.deps import EngineDep, Id, PersonaQuery, ScopedBody, Text
from rag_engine.api.key_scopes import CHAT
from rag_engine.errors import NotFound
from rag_engine.llm.chat import Json
from rag_engine.personas.card_play import choose_greeting
from rag_engine.runtime.deletion import Deleted, delete
from rag_engine.runtime.engine import Engine
from rag_engine.storage.chat_memory import NO_USER, stamp
from rag_engine.storage.greetings import log_greeting
from rag_engine.storage.index import is_uuid
from rag_engine.storage.selection import DataSelection
from rag_engine.storage.threads import DEFAULT_TITLE, Thread

router = APIRouter(tags=["threads"])

Title = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2_000)]


class NewThreadBody(ScopedBody):
    title: Title | None = None
    greeting: StrictInt | Text | None = Field(
        default=None, description="Which of the card's greetings opens it, from 0, or the text itself. Empty: none"
    )


class RenameBody(ScopedBody):
    title: Title


@router.post("/threads/new", openapi_extra=CHAT)
def new_thread(body: NewThreadBody, engine: EngineDep, persona: PersonaQuery) -> Json:
    scope = body.scope(engine, persona)
    greeting = choose_greeting(engine.personas.definition(scope), body.greeting)
    thread = engine.stores.threads.create(scope, body.title, datetime.now(UTC))
    if not greeting:
        return _summary(thread)
    log_greeting(engine.stores, scope, thread.name, greeting)
    return _summary(thread) | {"greeting": greeting}


@router.get("/threads/list/{user_id:path}", openapi_extra=CHAT)
def list_threads(user_id: Id, engine: EngineDep, persona_id: Id | None = None) -> list[Json]:
    """Those of every persona, unless `persona_id` names one. As in the older service, `vantage_id` is ignored."""
    threads = engine.stores.threads.active(user_id, persona_id or None) if user_id else []
    return [_summary(thread) for thread in threads]


@router.get("/threads/{thread_id:path}/messages", openapi_extra=CHAT)
def messages(thread_id: Id, engine: EngineDep, user_id: Id | None = None) -> list[Json]:
    """A thread that does not exist yet has none: a front end may ask before its first message."""
    thread = engine.stores.threads.find(thread_id, user_id)
    lines = engine.stores.transcript.lines(thread) if thread else []
    return [{**vars(line), "created_at": stamp(line.created_at)} for line in lines]


@router.post("/threads/{thread_id:path}/rename", openapi_extra=CHAT)
def rename(thread_id: Id, body: RenameBody, engine: EngineDep, user_id: Id | None = None) -> Json:
    thread, title = _existing(engine, thread_id, body, user_id), body.title or DEFAULT_TITLE
    engine.stores.threads.change(thread, title=title, updated_at=datetime.now(UTC))
    return {"status": "ok", "thread_id": thread.name, "title": title}


@router.post("/threads/{thread_id:path}/archive", openapi_extra=CHAT)
def archive(thread_id: Id, engine: EngineDep, body: ScopedBody | None = None, user_id: Id | None = None) -> Json:
    thread = _existing(engine, thread_id, body, user_id)
    engine.stores.threads.change(thread, archived=True)
    return {"status": "ok", "thread_id": thread.name, "archived": True}


@router.delete("/threads/{thread_id:path}", openapi_extra=CHAT)
def delete_thread(thread_id: Id, engine: EngineDep, user_id: Id | None = None) -> Json:
    """With its messages, memories, turns, traces and stances. Deleting it twice is no error."""
    deleted, owner = Deleted(), _owner(engine, thread_id) if user_id is None else user_id
    if thread_id and owner is not None:
        # The gateway's threads have turns but no row.
        thread = engine.stores.threads.find(thread_id, owner)
        names = {thread_id.lower() if is_uuid(thread_id) else thread_id, *([thread.id, thread.name] if thread else [])}
        deleted = delete(engine, DataSelection(user_id=owner, thread_ids=tuple(names)))
    found = any(deleted.counts.values())
    return {
        "status": "ok",
        "thread_id": thread_id,
        "deleted": found,
        "counts": deleted.counts,
        "warnings": deleted.warnings,
    }


def _owner(engine: Engine, thread_id: str) -> str | None:
    """A repeated request to delete a thread that had no user must not go on to somebody's of the same name."""
    stores = engine.stores
    return NO_USER if stores.erasures.has_thread(NO_USER, thread_id) else stores.threads.only_owner(thread_id)


def _existing(engine: Engine, thread_id: str, body: ScopedBody | None, user_id: str | None) -> Thread:
    thread = engine.stores.threads.find(thread_id, body.user_id if body and body.user_id is not None else user_id)
    if thread is None:
        raise NotFound(f"there is no thread {thread_id}")
    return thread


def _summary(thread: Thread) -> Json:
    return {
        "thread_id": thread.name,
        "title": thread.title or DEFAULT_TITLE,
        "updated_at": stamp(thread.updated_at or thread.created_at),
        "persona_id": thread.persona_id,
    }
