"""POST /v1/chat/completions."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from rag_engine.api.chat_completions.writer import CompletionWriter
from rag_engine.api.gateway import CallerDep, GatewayTurn, OpenBody
from rag_engine.api.key_scopes import CHAT
from rag_engine.llm.chat import Json
from rag_engine.size_limits import MAX_HISTORY_MESSAGES

router = APIRouter(prefix="/v1", tags=["gateway"])


class ChatMessage(OpenBody):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Json] | None = None
    tool_calls: list[Json] | None = None


class ChatBody(OpenBody):
    """Only what we read is checked. Every other field goes upstream as it came."""

    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_HISTORY_MESSAGES)
    model: str | None = None
    user: str | None = None
    remember: bool | None = Field(default=None, strict=True, description="Write the turn to the user's memory")
    stream: bool | None = Field(default=None, strict=True)
    stream_options: Json | None = None


@router.post("/chat/completions", openapi_extra=CHAT)
async def chat(body: ChatBody, http: Request, caller: CallerDep) -> Response:
    turn = await GatewayTurn.of(http, caller, await http.json())
    with_usage = bool((body.stream_options or {}).get("include_usage"))
    writer = CompletionWriter(f"chatcmpl-{turn.request.trace_id}", body.model or turn.engine.model.name, with_usage)
    return await turn.respond(writer, bool(body.stream))
