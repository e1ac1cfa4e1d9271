"""A request for a message, and the chat completion that it stands for."""

import json
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from rag_engine.api.gateway import OpenBody
from rag_engine.api.messages.content import CONTENT_TYPES, Content, TextBlock, parts_of
from rag_engine.api.messages.earlier_thinking import ContextManagement, EarlierThinking
from rag_engine.api.translation import (
    chat_call,
    chat_content,
    chat_function,
    given,
    joined,
    of_type,
    other_fields,
    text_as_part,
    usage_if,
    with_reasoning,
)
from rag_engine.errors import BadInput
from rag_engine.llm.chat import Json
from rag_engine.size_limits import MAX_HISTORY_MESSAGES

_UNSUPPORTED = (
    *("billing_policy", "compaction", "container", "fallback_credit_token", "fallbacks", "inference_geo"),
    *("mcp_servers", "output_format", "resumption", "thread"),
)
_IGNORED = ("cache_control", "diagnostics", "metadata", "server_timeout_minutes", "service_tier", "speed")
"""They ask Anthropic's service how to serve a reply, and change nothing in it. The guard has read `metadata`."""
_EFFORTS = ((4_096, "low"), (16_384, "medium"))
"""The largest budget for thinking that each stands for. Any larger one is `high`."""


class ToolUse(BaseModel):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json


class ToolResult(BaseModel):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[
        list[Annotated[Content, Field(discriminator="type"), of_type(*CONTENT_TYPES)]],
        text_as_part("text"),
    ] = Field(default_factory=list)
    is_error: bool | None = None
    status: Literal["completed", "failed"] | None = None

    def as_chat(self) -> Json:
        flag = [{"type": "text", "text": "The tool failed."}] if self.is_error or self.status == "failed" else []
        content = chat_content([*flag, *parts_of(self.content)])
        return {"role": "tool", "tool_call_id": self.tool_use_id, "content": content}


Block = Annotated[
    Content | ToolUse | ToolResult | EarlierThinking,
    Field(discriminator="type"),
    of_type(*CONTENT_TYPES, "tool_use", "tool_result", "thinking", "redacted_thinking"),
]


class InputMessage(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[Block], text_as_part("text")]

    @property
    def starts_a_turn(self) -> bool:
        return self.role == "user" and not any(isinstance(block, ToolResult) for block in self.content)

    def as_chat(self, keeps_thinking: bool) -> list[Json]:
        """Tools' results are messages of their own, so they are never read as the user's words."""
        results = [block.as_chat() for block in self.content if isinstance(block, ToolResult)]
        parts = parts_of(block for block in self.content if isinstance(block, Content))
        uses = [block for block in self.content if isinstance(block, ToolUse)]
        if (uses and self.role != "assistant") or (results and self.role != "user"):
            raise BadInput("messages: tool_use belongs to the assistant, and tool_result to the user")
        thoughts = [block.ours for block in self.content if keeps_thinking and isinstance(block, EarlierThinking)]
        message = with_reasoning({"role": self.role, "content": chat_content(parts)}, thoughts)
        if uses:
            message["tool_calls"] = [
                chat_call(use.id, use.name, json.dumps(use.input, ensure_ascii=False)) for use in uses
            ]
        return [*results, message] if parts or not results else results


class Tool(BaseModel):
    name: str
    input_schema: Json
    description: str | None = None
    input_examples: list[Json] | None = None
    strict: bool | None = None

    def as_chat(self) -> Json:
        examples = [f"Example input: {json.dumps(each, ensure_ascii=False)}" for each in self.input_examples or ()]
        description = "\n".join(filter(None, (self.description, *examples))) or None
        return chat_function(self.name, description=description, parameters=self.input_schema, strict=self.strict)


class ToolChoice(BaseModel):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None

    def as_chat(self) -> Json:
        choice = {"any": "required", "tool": chat_function(self.name)}.get(self.type, self.type)
        return given(tool_choice=choice, parallel_tool_calls=False if self.disable_parallel_tool_use else None)


class Thinking(BaseModel):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: int | None = None
    display: str | None = None

    @property
    def effort(self) -> str | None:
        if self.type != "enabled" or self.budget_tokens is None:
            return None
        return next((effort for most, effort in _EFFORTS if self.budget_tokens <= most), "high")


class OutputFormat(BaseModel):
    json_schema: Json = Field(alias="schema")

    def as_chat(self) -> Json:
        return {"type": "json_schema", "json_schema": {"name": "output", "schema": self.json_schema}}


class OutputConfig(BaseModel):
    effort: str | None = None
    format: Annotated[OutputFormat, of_type("json_schema")] | None = None


class MessagesBody(OpenBody):
    messages: list[InputMessage] = Field(min_length=1, max_length=MAX_HISTORY_MESSAGES)
    max_tokens: int = Field(gt=0)
    model: str | None = None
    system: Annotated[list[Annotated[TextBlock, of_type("text")]], text_as_part("text")] | None = None
    tools: list[Annotated[Tool, of_type("custom", default="custom")]] | None = None
    tool_choice: ToolChoice | None = None
    stop_sequences: list[str] | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    context_management: ContextManagement | None = None
    stream: bool | None = Field(default=None, strict=True)
    remember: bool | None = Field(default=None, strict=True, description="Write the turn to the user's memory")

    @property
    def shows_thinking(self) -> bool:
        """A client that has not asked for it takes the first block for the reply."""
        return self.thinking is not None and self.thinking.type != "disabled" and self.thinking.display != "omitted"

    def as_chat(self) -> Json:
        system = chat_content(parts_of(self.system or ()))
        first = self._first_to_keep_thinking()
        messages = [each for at, message in enumerate(self.messages) for each in message.as_chat(at >= first)]
        output = self.output_config or OutputConfig()
        return {
            **other_fields(self, _UNSUPPORTED, _IGNORED),
            **usage_if(bool(self.stream)),
            **(self.tool_choice.as_chat() if self.tool_choice and self.tools else {}),
            **given(
                model=self.model,
                messages=joined([{"role": "system", "content": system}, *messages] if system else messages),
                max_tokens=self.max_tokens,
                tools=[tool.as_chat() for tool in self.tools] if self.tools else None,
                stop=self.stop_sequences or None,
                reasoning_effort=output.effort or (self.thinking and self.thinking.effort),
                response_format=output.format and output.format.as_chat(),
                remember=self.remember,
            ),
        }

    def _first_to_keep_thinking(self) -> int:
        """A position in `messages`. A tool loop is one turn, and only a turn that the assistant has begun counts."""
        most = self.context_management.thinking_turns if self.context_management else None
        pairs = enumerate(pairwise(self.messages))
        starts = [at for at, (said, reply) in pairs if said.starts_a_turn and reply.role == "assistant"]
        return starts[-most] if most and most <= len(starts) else 0


class CountBody(MessagesBody):
    max_tokens: int = Field(default=1, description="Not needed for a count")
