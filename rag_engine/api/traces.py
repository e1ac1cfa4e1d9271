"""The stored records of turns."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from rag_engine.api.deps import EngineDep, Id, resolve_scope
from rag_engine.api.key_scopes import ADMIN, CHAT
from rag_engine.badges import summary_of
from rag_engine.errors import Forbidden
from rag_engine.llm.chat import Json
from rag_engine.memory.sources import sources_of
from rag_engine.policy.schemas import JsonObject
from rag_engine.storage.turns import StoredTurn
from rag_engine.trace import Trace

router = APIRouter(tags=["traces"])


@router.get("/traces/{trace_id}", openapi_extra=ADMIN)
def get_trace(trace_id: Id, engine: EngineDep, user_id: Id = "") -> Trace:
    """With a user named, only that user's."""
    trace = engine.traces.get(trace_id)
    if user_id and trace.user_id != user_id:
        raise Forbidden("this trace is another user's")
    return trace


@router.get("/threads/{thread_id}/turns", openapi_extra=CHAT)
def list_turns(
    thread_id: Id,
    engine: EngineDep,
    user_id: Id = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
    before: AwareDatetime | None = None,
) -> list[Json]:
    """The thread's latest turns, oldest first. For those before them, give the first one's `created_at`."""
    turns = engine.turns.in_thread(resolve_scope(engine, user_id).user_id, thread_id, limit, before)
    traces, debug = engine.traces.with_ids([turn.id for turn in turns]), engine.settings.policy_debug
    return [
        {
            "trace_id": turn.id,
            **turn.model_dump(include={"message", "answer", "created_at", "persona_id"}),
            "policy": _policy(turn, traces.get(turn.id)),
            "sources": sources_of(traces[turn.id].facts if turn.id in traces else ()),
            **({"policy_debug": traces[turn.id].debug()} if debug and turn.id in traces else {}),
        }
        for turn in turns
    ]


def _policy(turn: StoredTurn, trace: Trace | None) -> JsonObject:
    """The turn's own copy outlasts the trace, but one that 0.1.0 stored has no badge."""
    return summary_of(trace) if trace else turn.state.summary
