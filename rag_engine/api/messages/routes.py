"""POST /v1/messages."""

from fastapi import APIRouter, Request, Response

from rag_engine.api.gateway import CallerDep, GatewayTurn
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.messages.request import MessagesBody
from rag_engine.api.messages.writer import MessageWriter

router = APIRouter(prefix="/v1", tags=["gateway"])


@router.post("/messages", openapi_extra=CHAT)
async def create_message(body: MessagesBody, http: Request, caller: CallerDep) -> Response:
    turn = await GatewayTurn.of(http, caller, body.as_chat())
    writer = MessageWriter(f"msg_{turn.request.trace_id}", body.model or turn.engine.model.name, body.shows_thinking)
    return await turn.respond(writer, bool(body.stream))
