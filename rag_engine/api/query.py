"""POST /rag/query: one turn in a thread whose history we keep."""

from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field, field_validator

from rag_engine.api.deps import EngineDep, Id, PersonaQuery, ScopedBody, Text, TraceId
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.streaming import KEEP_ALIVE, Relay, event, while_connected
from rag_engine.badges import summary_of
from rag_engine.errors import RagEngineError
from rag_engine.llm.chat import Json
from rag_engine.memory.sources import sources_of
from rag_engine.policy.schemas import JsonObject
from rag_engine.rag_router import run_turn
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.model_calls import pass_through
from rag_engine.runtime.request import Sink, TurnRequest, TurnResult

router = APIRouter(tags=["chat"])


class QueryBody(ScopedBody):
    message: Text
    top_k: int | None = Field(default=5, ge=0, le=100)
    overlay: JsonObject | None = None
    log: bool = False
    stream: bool = False
    regenerate: bool = False
    bare: bool = Field(default=False, description="The model alone: no policy, no retrieval, nothing stored")
    max_tokens: int | None = Field(default=None, gt=0, le=1_000_000)

    @field_validator("message")
    @classmethod
    def _is_not_blank(cls, message: str) -> str:
        if not message.strip():
            raise ValueError("must not be empty")
        return message


@router.post("/rag/query", openapi_extra=CHAT)
async def query(
    body: QueryBody,
    http: Request,
    engine: EngineDep,
    trace_id: TraceId,
    persona: PersonaQuery,
    idempotency_key: Annotated[Id | None, Header()] = None,
    x_fiction: Annotated[bool, Header()] = False,
) -> Response:
    scope = await run_sync(body.scope, engine, persona)
    request = TurnRequest(
        scope=scope,
        anonymous=not scope.user_id,
        message=body.message,
        thread_id=body.thread_id or "",
        params={"max_tokens": body.max_tokens} if body.max_tokens else {},
        fiction=x_fiction,
        regenerate=body.regenerate,
        idempotency_key=idempotency_key or None,
        log=body.log,
        top_k=body.top_k,
        overlay=body.overlay,
        trace_id=trace_id,
    )

    http.state.ticket.stopwatch = request.stopwatch

    async def answer(sink: Sink | None) -> Json:
        if body.bare:
            messages = [{"role": "user", "content": body.message}]
            reply = await pass_through(engine, request, messages, sink)
            explanation = {"model": {"id": reply.model or engine.model.name}}
            return {"answer": reply.text, "memory_used": [], "system_prompt": "", "meta_explanation": explanation}
        return answer_body(engine, await run_turn(engine, request, sink))

    return await respond(http, answer, body.stream, trace_id)


async def respond(
    http: Request, answer: Callable[[Sink | None], Coroutine[None, None, Json]], stream: bool, trace_id: str
) -> Response:
    """As one object, or as `delta` events and then `done`."""
    if not stream:
        content = await while_connected(http, answer(None))
        return JSONResponse(content, headers={"X-Trace-Id": content.get("trace_id", trace_id)})
    relay = Relay(answer)
    await relay.start(http)
    return relay.response(_events(relay), {"X-Trace-Id": (relay.result_so_far() or {}).get("trace_id", trace_id)})


async def _events(relay: Relay[Json]) -> AsyncIterator[bytes]:
    async for chunk in relay.chunks():
        yield event({"text": chunk.text}, "delta") if chunk and chunk.text else KEEP_ALIVE
    try:
        yield event(relay.result(), "done")
    except RagEngineError as error:
        yield event({"detail": str(error), "code": error.code}, "error")


def answer_body(engine: Engine, result: TurnResult) -> Json:
    trace = result.trace
    hits = [
        {
            "collection": fact.collection,
            "id": fact.id,
            "score": fact.score,
            "payload": fact.payload or {"text": fact.text},
        }
        for fact in result.context.facts
    ]
    return {
        "answer": result.answer,
        "memory_used": hits,
        "sources": sources_of(result.context.facts),
        "system_prompt": result.system_prompt,
        "meta_explanation": {**result.context.explanation, "model": {"id": trace.model}},
        "trace_id": trace.trace_id,
        "policy": summary_of(trace),
        "warnings": trace.warnings,
        **({"policy_debug": trace.debug()} if engine.settings.policy_debug else {}),
    }
