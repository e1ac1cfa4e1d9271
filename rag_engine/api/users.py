"""Export and deletion of all that is held of a user. Each covers every persona, unless one is named."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse

from rag_engine.api.deps import EngineDep, Id, PersonaQuery
from rag_engine.api.key_scopes import ADMIN
from rag_engine.llm.chat import Json
from rag_engine.runtime.deletion import delete
from rag_engine.runtime.engine import Engine
from rag_engine.storage.chat_memory import stamp
from rag_engine.storage.export import export
from rag_engine.storage.selection import DataSelection

router = APIRouter(tags=["users"])

MAX_MINUTES = 100 * 366 * 24 * 60


@router.get("/user/{user_id:path}/export", openapi_extra=ADMIN)
def export_user(user_id: Id, engine: EngineDep, persona: PersonaQuery) -> JSONResponse:
    selection = DataSelection(user_id=user_id, persona_id=persona or None)
    return JSONResponse(
        {**_about(selection), "exported_at": stamp(datetime.now(UTC)), **export(engine.stores, selection)}
    )


@router.delete("/user/{user_id:path}/data", openapi_extra=ADMIN)
def delete_user(user_id: Id, engine: EngineDep, persona: PersonaQuery) -> Json:
    return _erase(engine, DataSelection(user_id=user_id, persona_id=persona or None))


@router.delete("/user/{user_id:path}/recent", openapi_extra=ADMIN)
def delete_recent(
    user_id: Id, engine: EngineDep, persona: PersonaQuery, minutes: Annotated[float, Query(gt=0, le=MAX_MINUTES)] = 60
) -> Json:
    since = datetime.now(UTC) - timedelta(minutes=minutes)
    selection = DataSelection(user_id=user_id, persona_id=persona or None, since=since)
    return {**_erase(engine, selection), "minutes": minutes}


def _erase(engine: Engine, selection: DataSelection) -> Json:
    deleted = delete(engine, selection)
    return {**_about(selection), "deleted": deleted.rows, "counts": deleted.counts, "warnings": deleted.warnings}


def _about(selection: DataSelection) -> Json:
    return {"status": "ok", "user_id": selection.user_id, "persona_id": selection.persona_id}
