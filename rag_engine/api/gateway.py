"""OpenAI's protocol, so that an existing client is governed once its base URL points here."""

import base64
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from rag_engine.api.chores import is_chore, pastes_a_chat
from rag_engine.api.deps import EngineDep, Id, TraceId
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.naming import as_utf8
from rag_engine.api.openai_shapes import Envelope
from rag_engine.api.problems import body_of, status_of
from rag_engine.api.streaming import KEEP_ALIVE, Relay, event, while_connected
from rag_engine.dry_run import dry_run
from rag_engine.errors import BadInput, ModelError, RagEngineError
from rag_engine.limits import MAX_HISTORY_MESSAGES
from rag_engine.llm.backend import EmbeddingServer, list_models
from rag_engine.llm.chat import Completion, Json
from rag_engine.llm.embedder import load_embedder
from rag_engine.memory.sources import sources_of
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.presets import PRESET_IDS
from rag_engine.policy.schemas import DEFAULT_PERSONA, Message, Scope
from rag_engine.rag_router import run_turn
from rag_engine.runtime.dialogue import Dialogue
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.model_calls import pass_through
from rag_engine.runtime.request import Sink, TurnRequest
from rag_engine.storage.scoping import checked_id
from rag_engine.trace import Trace

MAX_EMBEDDING_INPUTS = 2048

router = APIRouter(prefix="/v1", tags=["openai"])


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class ChatMessage(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Json] | None = None
    tool_calls: list[Json] | None = None


class ChatBody(_Open):
    """Only what we read is checked. Every other field goes upstream as it came."""

    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_HISTORY_MESSAGES)
    model: str | None = None
    user: str | None = None
    remember: bool | None = Field(default=None, strict=True, description="Write the turn to the user's memory")
    stream: bool | None = Field(default=None, strict=True)
    stream_options: Json | None = None


class EmbeddingsBody(_Open):
    input: str | Annotated[list[Any], Field(min_length=1, max_length=MAX_EMBEDDING_INPUTS)]
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None


@dataclass(frozen=True)
class Caller:
    user_id: str
    """The guard has put it in the header, wherever the request named it."""
    persona_id: str | None
    thread_id: str
    fiction: bool
    passthrough: bool
    remember: bool
    idempotency_key: str | None


async def _caller(
    x_user_id: Annotated[str, Header()] = "",
    x_persona_id: Annotated[str, Header()] = "",
    x_thread_id: Annotated[str, Header()] = "",
    x_fiction: Annotated[bool, Header()] = False,
    x_passthrough: Annotated[bool, Header(description="No policy, no retrieval, nothing stored")] = False,
    x_remember: Annotated[bool, Header(description="The same as `remember` in the body")] = False,
    idempotency_key: Annotated[Id | None, Header()] = None,
) -> Caller:
    ids = {"X-User-Id": x_user_id, "X-Persona-Id": x_persona_id, "X-Thread-Id": x_thread_id}
    user, persona, thread = (checked_id(name, as_utf8(value)) for name, value in ids.items())
    return Caller(user, persona, thread, x_fiction, x_passthrough, x_remember, idempotency_key)


CallerDep = Annotated[Caller, Depends(_caller)]
Answer = tuple[Completion, Trace | None]


@router.post("/chat/completions", openapi_extra=CHAT)
async def chat(body: ChatBody, http: Request, engine: EngineDep, caller: CallerDep, trace_id: TraceId) -> Response:
    request, governed = await run_sync(_turn_request, engine, await http.json(), caller, trace_id)

    async def answer(sink: Sink | None = None) -> Answer:
        if not governed:
            reply = await pass_through(engine.model, request.messages or [], request.params, request.stopwatch, sink)
            return reply, None
        result = await run_turn(engine, request, sink)
        return result.completion, result.trace

    envelope = Envelope(f"chatcmpl-{trace_id}", body.model or engine.model.name)
    if body.stream:
        relay = Relay(answer)
        await relay.start(http)
        with_usage = bool((body.stream_options or {}).get("include_usage"))
        _, trace = relay.result_so_far() or (None, None)
        return relay.response(_events(engine, relay, envelope, with_usage), _headers(request, trace))
    reply, trace = await while_connected(http, answer())
    return JSONResponse({**envelope.whole(reply), **_our_fields(engine, trace)}, headers=_headers(request, trace))


def _turn_request(engine: Engine, body: Json, caller: Caller, trace_id: str) -> tuple[TurnRequest, bool]:
    """The request, and whether it is a turn at all."""
    params = {name: value for name, value in body.items() if name not in ("messages", "stream", "remember", "user_id")}
    user, persona = caller.user_id, caller.persona_id
    if _names_a_persona(engine, user, model := body.get("model") or ""):
        persona = persona or model
        del params["model"]
    if caller.thread_id and not persona:
        persona = engine.stores.threads.persona_of(user, caller.thread_id)
    request = TurnRequest(
        scope=Scope(user_id=user, persona_id=persona or DEFAULT_PERSONA),
        messages=body["messages"],
        thread_id=caller.thread_id,
        params=params,
        anonymous=not user,
        fiction=caller.fiction,
        idempotency_key=caller.idempotency_key if user else None,
        log=bool(user and (caller.remember or body.get("remember"))),
        trace_id=trace_id,
    )
    if caller.passthrough or all(message["role"] != "user" for message in body["messages"]):
        return request, False
    dialogue = Dialogue.of(body["messages"])
    if is_chore(dialogue):
        # It must move no state. But anybody can type such words, so they must not be a way around the Governor.
        nobody = request.scope.but(user_id="")
        request = replace(request, scope=nobody, thread_id="", anonymous=True, idempotency_key=None, log=False)
        # Nor a way around the persona's collections, which nobody's persona of that id does not have.
        return replace(request, top_k=0), _needs_governing(engine, nobody, dialogue.message)
    return request, True


def _names_a_persona(engine: Engine, user: str, model: str) -> bool:
    return model in PRESET_IDS or any(each.persona_id == model for each in engine.personas.definitions(user))


def _needs_governing(engine: Engine, scope: Scope, message: str) -> bool:
    """Pressure in a pasted chat has been answered already. Safety counts wherever it appears."""
    if all(policy.mode != "enforce" for policy in engine.policies):
        return False
    turns = dry_run(engine.policy, [Message(role="user", content=message)], engine.personas.definition(scope))
    action = next(turns).decision.action_class
    resists = action in (ActionClass.NEGOTIATE, ActionClass.REFUSE)
    return action is ActionClass.REDIRECT or (resists and not pastes_a_chat(message))


def _headers(request: TurnRequest, trace: Trace | None) -> dict[str, str]:
    """For a stream, the overhead is what came before its first chunk."""
    headers = {"X-Overhead-Ms": f"{request.stopwatch.overhead_ms():.1f}"}
    if trace:
        headers["X-Trace-Id"] = trace.trace_id
        if trace.decision:
            headers["X-Action-Class"] = trace.decision.action_class.value
        if trace.degraded:
            headers["X-Policy-Degraded"] = "1"
    return headers


def _our_fields(engine: Engine, trace: Trace | None) -> Json:
    if trace is None:
        return {}
    flag = {"policy_degraded": True} if trace.degraded else {}
    sources = {"sources": found} if (found := sources_of(trace.facts)) else {}
    return {**flag, **sources, **({"policy_debug": trace.debug()} if engine.settings.policy_debug else {})}


async def _events(engine: Engine, relay: Relay[Answer], envelope: Envelope, with_usage: bool) -> AsyncIterator[str]:
    # The chunk that says "finished" waits for the commit, since a client may leave as soon as it has seen it.
    held: list[Json] = []
    async for chunk in relay.chunks():
        if chunk is None:
            yield KEEP_ALIVE
        elif piece := envelope.piece(chunk):
            if held or chunk.finish_reason:
                held.append(piece)
            else:
                yield event(piece)
    try:
        reply, trace = relay.result()
    except RagEngineError as error:
        yield event(body_of(router.prefix + "/", status_of(router.prefix + "/", error), error.code, str(error)))
        return
    *closing, last = held + envelope.ending(reply, with_usage)
    yield "".join(map(event, [*closing, {**last, **_our_fields(engine, trace)}])) + "data: [DONE]\n\n"


@router.get("/models", openapi_extra=CHAT)
async def models(engine: EngineDep, caller: CallerDep) -> Json:
    """The caller's personas, and then the upstream server's models if it answers."""
    definitions = await run_sync(engine.personas.definitions, caller.user_id)
    entry = {"object": "model", "created": 0, "owned_by": "rag-engine"}
    try:
        upstream = await list_models(engine.model)
    except ModelError:
        upstream = []
    listed = [{"id": each.persona_id} for each in definitions] + upstream
    return {"object": "list", "data": [{**entry, **each} for each in listed]}


@router.post("/embeddings", openapi_extra=CHAT)
async def embeddings(body: EmbeddingsBody, http: Request, engine: EngineDep) -> Response:
    """From the upstream server, or from the local embedder if there is none or the model is `local`."""
    if isinstance(engine.model, EmbeddingServer) and body.model != "local":
        return JSONResponse(await engine.model.embeddings(await http.json()))
    texts = [body.input] if isinstance(body.input, str) else body.input
    if not all(isinstance(text, str) for text in texts):
        raise BadInput("input: the local embedder takes text, not token ids")
    embedder = load_embedder()
    rows = await run_sync(embedder.embed, texts)
    packed = body.encoding_format == "base64"
    vectors = [base64.b64encode(row.astype("<f4").tobytes()).decode() if packed else row.tolist() for row in rows]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    tokens = await run_sync(embedder.count_tokens, texts)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return JSONResponse({"object": "list", "data": data, "model": embedder.name, "usage": usage})
