"""A request for a response, and the chat completion that it stands for."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from rag_engine.api.deps import Id
from rag_engine.api.gateway import OpenBody
from rag_engine.api.responses.items import Item, chat_messages
from rag_engine.api.translation import Unsupported, chat_function, given, joined, of_type, other_fields, usage_if
from rag_engine.errors import BadInput
from rag_engine.llm.chat import Json
from rag_engine.size_limits import MAX_HISTORY_MESSAGES

_UNSUPPORTED = (
    *("access_programs", "background", "background_options", "context_management", "conversation", "image"),
    *("max_tool_calls", "moderation", "prompt", "top_logprobs"),
)
_IGNORED = ("storage_routing", "stream_options")
"""They ask OpenAI's service how to serve a reply, and change nothing in it."""
_HARMLESS_INCLUDE = "reasoning.encrypted_content"
"""It asks for what would carry reasoning to the next request, which our items do in plain text."""


class FunctionTool(BaseModel):
    type: Literal["function"]
    name: str
    parameters: Json | None = None
    description: str | None = None
    strict: bool | None = None


class NamedFunction(BaseModel):
    type: Literal["function"]
    name: str


class TextOptions(BaseModel):
    format: Annotated[Json, of_type("text", "json_object", "json_schema")] | None = None
    verbosity: str | None = None

    @property
    def chat_format(self) -> Json | None:
        if self.format is None or self.format["type"] == "text":
            return None
        schema = {name: value for name, value in self.format.items() if name != "type"}
        return {"type": "json_schema", "json_schema": schema} if self.format["type"] == "json_schema" else self.format


class ReasoningOptions(BaseModel):
    effort: str | None = None


def _as_items(value: object) -> object:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


class ResponsesBody(OpenBody):
    input: Annotated[list[Item], Field(max_length=MAX_HISTORY_MESSAGES), BeforeValidator(_as_items)] = Field(
        default_factory=list
    )
    model: str | None = None
    instructions: str | None = None
    previous_response_id: Id | None = None
    tools: list[Annotated[FunctionTool, of_type("function")]] | None = None
    tool_choice: Annotated[NamedFunction, of_type("function")] | Literal["auto", "none", "required"] | None = None
    parallel_tool_calls: bool | None = None
    max_output_tokens: int | None = Field(default=None, gt=0)
    temperature: float | None = None
    top_p: float | None = None
    text: TextOptions | None = None
    reasoning: ReasoningOptions | None = None
    include: list[str] | None = None
    truncation: Literal["auto", "disabled"] | None = None
    metadata: dict[str, str] | None = None
    store: bool | None = Field(default=None, strict=True)
    stream: bool | None = Field(default=None, strict=True)
    remember: bool | None = Field(default=None, strict=True, description="Write the turn to the user's memory")

    def as_chat(self, earlier: Sequence[Item]) -> Json:
        """Instructions hold for one response, so `earlier` has none."""
        if self.truncation == "auto":
            raise Unsupported("truncation")
        if any(name != _HARMLESS_INCLUDE for name in self.include or ()):
            raise Unsupported("include")
        system = [{"role": "system", "content": self.instructions}] if self.instructions else []
        said = chat_messages([*earlier, *self.input])
        if not (messages := joined([*system, *said])):
            raise BadInput("input: there is no message").about("input")
        text = self.text or TextOptions()
        return {
            **other_fields(self, _UNSUPPORTED, _IGNORED),
            **usage_if(bool(self.stream)),
            **self._chat_tools(),
            **given(
                model=self.model,
                messages=messages,
                max_tokens=self.max_output_tokens,
                temperature=self.temperature,
                top_p=self.top_p,
                response_format=text.chat_format,
                verbosity=text.verbosity,
                reasoning_effort=self.reasoning and self.reasoning.effort,
                store=False if self.store is False else None,
                remember=self.remember,
            ),
        }

    def echo(self) -> Json:
        """The request's fields that a response repeats."""
        names = {"instructions", "previous_response_id", "max_output_tokens", "temperature", "top_p", "reasoning"}
        fields = self.model_dump(include={*names, "tools", "tool_choice", "text", "metadata"})
        defaults = {"tools": [], "tool_choice": "auto", "text": {"format": {"type": "text"}}, "metadata": {}}
        return {
            **fields,
            **{name: default for name, default in defaults.items() if fields[name] is None},
            "parallel_tool_calls": self.parallel_tool_calls is not False,
        }

    def _chat_tools(self) -> Json:
        """A chat completion refuses an empty list of tools, and a choice among none."""
        if not self.tools:
            return {}
        choice = self.tool_choice
        return given(
            tools=[chat_function(**tool.model_dump(exclude={"type"})) for tool in self.tools],
            tool_choice=chat_function(choice.name) if isinstance(choice, NamedFunction) else choice,
            parallel_tool_calls=self.parallel_tool_calls,
        )
