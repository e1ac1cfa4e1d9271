"""The routes under /plugins/constitution. None of them writes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends

from rag_engine.hooks import Host
from rag_plugins.constitution.marks import HistoryPoint, MarkReplay, PolicyTrace
from rag_plugins.constitution.store import load_trace


def build_router(host: Host) -> APIRouter:
    router = APIRouter(prefix="/threads/{thread_id}")

    def trace_of(
        thread_id: str, user_id: str = "", persona_id: str | None = None, lane: Literal["live", "shadow"] | None = None
    ) -> PolicyTrace:
        scope = host.scope(user_id, persona_id, thread_id)
        return load_trace(host.records, scope, thread_id, lane or host.lane(scope))

    @router.get("/trace", openapi_extra={"x-key-scope": "chat"})
    def read_trace(trace: Annotated[PolicyTrace, Depends(trace_of)]) -> PolicyTrace:
        """Every mark of the thread."""
        return trace

    @router.get("/history", openapi_extra={"x-key-scope": "chat"})
    def read_history(trace: Annotated[PolicyTrace, Depends(trace_of)]) -> list[HistoryPoint]:
        """Scores and evidence, turn by turn."""
        return trace.history()

    @router.get("/replay/{turn}", openapi_extra={"x-key-scope": "chat"})
    def replay_turn(turn: int, trace: Annotated[PolicyTrace, Depends(trace_of)]) -> MarkReplay:
        """The state after one turn, counted from 1."""
        return trace.replay(turn)

    return router
