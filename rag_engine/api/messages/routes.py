"""/v1/messages: creating one, and counting a request's tokens."""

from fastapi import APIRouter, Request, Response

from rag_engine.api.gateway import CallerDep, GatewayTurn
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.messages.counting import estimated_tokens
from rag_engine.api.messages.request import CountBody, MessagesBody
from rag_engine.api.messages.writer import MessageWriter
from rag_engine.llm.chat import Json

router = APIRouter(prefix="/v1", tags=["gateway"])


@router.post("/messages", openapi_extra=CHAT)
async def create_message(body: MessagesBody, http: Request, caller: CallerDep) -> Response:
    turn = await GatewayTurn.of(http, caller, body.as_chat())
    writer = MessageWriter(f"msg_{turn.request.trace_id}", body.model or turn.engine.model.name, body.shows_thinking)
    return await turn.respond(writer, bool(body.stream))


@router.post("/messages/count_tokens", openapi_extra=CHAT)
def count_tokens(body: CountBody) -> Json:
    """An estimate, without what the persona and retrieval add to the prompt."""
    return {"input_tokens": estimated_tokens(body.as_chat())}
