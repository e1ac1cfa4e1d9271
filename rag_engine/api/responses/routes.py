"""/v1/responses: creating one, and reading or deleting one that was stored."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import dropwhile
from time import monotonic
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Request, Response

from rag_engine.api.deps import EngineDep
from rag_engine.api.gateway import CallerDep, GatewayTurn
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.responses.items import ITEMS, Item
from rag_engine.api.responses.request import ResponsesBody
from rag_engine.api.responses.writer import ResponseWriter
from rag_engine.api.translation import Unsupported
from rag_engine.errors import BadInput, NotFound
from rag_engine.llm.chat import Json
from rag_engine.runtime.engine import Engine
from rag_engine.size_limits import MAX_HISTORY_MESSAGES
from rag_engine.storage.responses import ResponseOwner, StoredResponse
from rag_engine.trace import Trace

router = APIRouter(prefix="/v1", tags=["gateway"])

_ABSENT = "this caller has no such response: it was not stored, or has expired, been regenerated or been deleted"


class PreviousResponseNotFound(BadInput):
    code = "previous_response_not_found"
    param = "previous_response_id"


async def _owner(http: Request, caller: CallerDep) -> ResponseOwner:
    return ResponseOwner(caller.user_id, "" if caller.user_id else http.state.key.name)


OwnerDep = Annotated[ResponseOwner, Depends(_owner)]


@router.post("/responses", openapi_extra=CHAT)
async def create_response(
    body: ResponsesBody, http: Request, engine: EngineDep, caller: CallerDep, owner: OwnerDep
) -> Response:
    received, parent_id = monotonic(), body.previous_response_id or None
    thread_id, earlier = await run_sync(_conversation, engine, owner, parent_id) if parent_id else ("", [])
    turn = await GatewayTurn.of(http, caller, body.as_chat(earlier))
    # A chore on its own may paste a chat, which deleting that chat's thread would not reach.
    stores = body.store is not False and not caller.passthrough and bool(parent_id or not turn.is_chore)
    turn = replace(turn, request=replace(turn.request, outlives_repeats=stores))

    async def keep(response: Json, trace: Trace | None) -> None:
        if not stores:
            return
        own_thread = trace.thread_id if trace and not turn.request.leaves_no_text else caller.thread_id
        stored = StoredResponse(
            id=response["id"],
            parent_id=parent_id,
            persona_id=turn.scope.persona_id,
            thread_id=own_thread or thread_id,
            turn_id=trace.trace_id if trace else None,
            input=ITEMS.dump_python(body.input, exclude_none=True),
            # Reasoning may say a memory in other words, which deleting that memory would not reach.
            response={**response, "output": [item for item in response["output"] if item["type"] != "reasoning"]},
            created_at=trace.created_at if trace else datetime.now(UTC),
        )
        age = timedelta(seconds=monotonic() - received)
        await run_sync(engine.stores.responses.add, owner, stored, trace.answer if trace else "", age)

    fields = {**body.echo(), "model": body.model or engine.model.name, "store": stores}
    return await turn.respond(ResponseWriter(fields, keep), bool(body.stream))


@router.get("/responses/{response_id}", openapi_extra=CHAT)
def read_response(response_id: str, engine: EngineDep, owner: OwnerDep, stream: bool = False) -> Json:
    if stream:
        raise Unsupported("stream")
    if found := engine.stores.responses.chain(owner, response_id, 1):
        return found[0].response
    raise NotFound(_ABSENT)


@router.delete("/responses/{response_id}", openapi_extra=CHAT)
def delete_response(response_id: str, engine: EngineDep, owner: OwnerDep) -> Json:
    if engine.stores.responses.delete(owner, response_id):
        return {"id": response_id, "object": "response", "deleted": True}
    raise NotFound(_ABSENT)


def _conversation(engine: Engine, owner: ResponseOwner, response_id: str) -> tuple[str, list[Item]]:
    """The response's thread, and the items up to its end."""
    chain = engine.stores.responses.chain(owner, response_id, MAX_HISTORY_MESSAGES)
    if not chain:
        raise PreviousResponseNotFound(f"previous_response_id: {_ABSENT}")
    items = ITEMS.validate_python([item for each in chain for item in (*each.input, *each.response["output"])])
    # Where the conversation's start is gone, it may begin with the results of calls that went with it.
    return chain[-1].thread_id, list(dropwhile(lambda item: item.type == "function_call_output", items))
