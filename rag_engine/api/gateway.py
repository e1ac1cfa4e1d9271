"""What the protocols under /v1 share. Each translates its request to a chat completion, and has a `Writer`."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Annotated, Protocol

from anyio.to_thread import run_sync
from fastapi import Depends, Header, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from rag_engine.api.chores import is_chore, pastes_a_chat
from rag_engine.api.deps import Id
from rag_engine.api.naming import as_utf8
from rag_engine.api.problems import presentable
from rag_engine.api.streaming import KEEP_ALIVE, Relay, while_connected
from rag_engine.dry_run import dry_run
from rag_engine.errors import BadInput, RagEngineError
from rag_engine.llm.chat import Chunk, Completion, Json
from rag_engine.memory.sources import sources_of
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.schemas import DEFAULT_PERSONA, Message, Scope
from rag_engine.policy.stance.guarded_calls import rules_naming
from rag_engine.rag_router import run_turn
from rag_engine.runtime.dialogue import Dialogue
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.model_calls import pass_through
from rag_engine.runtime.request import Sink, TurnRequest
from rag_engine.storage.scoping import checked_id
from rag_engine.trace import Trace


class OpenBody(BaseModel):
    model_config = ConfigDict(extra="allow")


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


class Writer(Protocol):
    """Puts one reply in a protocol's shape: whole, or as the events of a stream."""

    async def whole(self, reply: Completion, trace: Trace | None) -> Json: ...

    def opening(self) -> bytes: ...

    def piece(self, chunk: Chunk) -> bytes: ...

    async def ending(self, reply: Completion, trace: Trace | None, our_fields: Json) -> bytes:
        """Only this may say that the reply is complete, since a client may leave as soon as it has seen that."""

    def failure(self, error: RagEngineError) -> bytes: ...


@dataclass(frozen=True)
class GatewayTurn:
    http: Request
    engine: Engine
    request: TurnRequest
    scope: Scope
    """The caller's. A chore's request has no user."""
    governed: bool = True
    is_chore: bool = False

    @classmethod
    async def of(cls, http: Request, caller: Caller, body: Json) -> "GatewayTurn":
        """`body` is a request for a chat completion."""
        return await run_sync(_gateway_turn, http, caller, body)

    async def respond(self, writer: Writer, streamed: bool) -> Response:
        if streamed:
            relay = Relay(self._answer)
            await relay.start(self.http)
            _, trace = relay.result_so_far() or (None, None)
            return relay.response(self._events(relay, writer), _headers(self.request, trace))
        reply, trace = await while_connected(self.http, self._answer())
        body = {**await writer.whole(reply, trace), **_our_fields(self.engine, trace)}
        return JSONResponse(body, headers=_headers(self.request, trace))

    async def _answer(self, sink: Sink | None = None) -> Answer:
        engine, request = self.engine, self.request
        self.http.state.ticket.stopwatch = request.stopwatch
        if not self.governed:
            return await pass_through(engine, request, request.messages or [], sink), None
        result = await run_turn(engine, request, sink)
        return result.completion, result.trace

    async def _events(self, relay: Relay[Answer], writer: Writer) -> AsyncIterator[bytes]:
        yield writer.opening()
        try:
            async for chunk in relay.chunks():
                yield KEEP_ALIVE if chunk is None else writer.piece(chunk)
            reply, trace = relay.result()
            yield await writer.ending(reply, trace, _our_fields(self.engine, trace))
        except Exception as error:
            yield writer.failure(presentable(error, self.request.trace_id))


def _gateway_turn(http: Request, caller: Caller, body: Json) -> GatewayTurn:
    engine: Engine = http.app.state.engine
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
        trace_id=http.state.trace_id,
    )
    turn = GatewayTurn(http, engine, request, request.scope)
    if caller.passthrough:
        return replace(turn, governed=False)
    if all(message["role"] != "user" for message in body["messages"]):
        rules = engine.personas.definition(request.scope).rules
        guarded = next((tool for tool in request.tools if rules_naming(rules, tool)), None)
        if guarded and any(policy.mode == "enforce" for policy in engine.policies):
            raise BadInput(f"messages: a rule names the tool {guarded}, so there must be a user message")
        return replace(turn, governed=False)
    dialogue = Dialogue.of(body["messages"])
    if is_chore(dialogue):
        # It must move no state. But anybody can type such words, so they must not be a way around the Governor.
        nobody = request.scope.but(user_id="")
        request = replace(request, scope=nobody, thread_id="", anonymous=True, idempotency_key=None, log=False)
        # Nor a way around the persona's rules.
        if (definition := engine.personas.definition(turn.scope)).rules:
            return replace(turn, request=replace(request, top_k=0, persona=definition), is_chore=True)
        # Nor a way around the persona's collections, which nobody's persona of that id does not have.
        governed = _needs_governing(engine, nobody, dialogue.message)
        return replace(turn, request=replace(request, top_k=0), governed=governed, is_chore=True)
    return turn


def _names_a_persona(engine: Engine, user: str, model: str) -> bool:
    if not model or "\0" in model:  # No id has a NUL, and PostgreSQL would refuse to look for one.
        return False
    return engine.personas.exists(Scope(user_id=user, persona_id=model)) or model in engine.personas.folder.faults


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
