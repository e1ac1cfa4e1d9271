"""POST /compare: one side of a conversation that is held with and without the policy."""

from typing import Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from rag_engine.api.deps import EngineDep, PersonaQuery, ScopedBody, Text, TraceId
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.query import answer_body, respond
from rag_engine.badges import plain_reply
from rag_engine.llm.chat import Json
from rag_engine.rag_router import run_turn
from rag_engine.runtime.request import Sink, TurnRequest
from rag_engine.size_limits import MAX_HISTORY_MESSAGES

router = APIRouter(tags=["chat"])


class ComparedMessage(BaseModel):
    role: Literal["user", "assistant"]
    content: Text


class CompareBody(ScopedBody):
    messages: list[ComparedMessage] = Field(max_length=MAX_HISTORY_MESSAGES)
    governed: bool = Field(default=True, description="False is the bare model, with the same prompt and documents")
    stream: bool = False


@router.post("/compare", openapi_extra=CHAT)
async def compare(
    body: CompareBody, http: Request, engine: EngineDep, trace_id: TraceId, persona: PersonaQuery
) -> Response:
    """Answers as /rag/query does, whatever POLICY_MODE is. It reads no personal memory, and nothing is stored."""
    request = TurnRequest(
        scope=await run_sync(body.scope, engine, persona),
        messages=[message.model_dump() for message in body.messages],
        anonymous=True,
        trial="enforce" if body.governed else "off",
        trace_id=trace_id,
    )
    http.state.ticket.stopwatch = request.stopwatch
    may_read_plain = engine.settings.policy_debug or http.state.key.scope == "admin"

    async def answer(sink: Sink | None) -> Json:
        result = await run_turn(engine, request, sink)
        return answer_body(engine, result) | {"plain": plain_reply(result.trace) if may_read_plain else None}

    return await respond(http, answer, body.stream, trace_id)
