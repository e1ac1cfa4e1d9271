"""What the protocols that are translated to a chat completion share."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, BeforeValidator

from rag_engine.errors import BadInput
from rag_engine.llm.chat import Completion, Json

REASONING = "reasoning_content"


class Unsupported(BadInput):
    code = "unsupported_parameter"

    def __init__(self, field: str) -> None:
        super().__init__(f"{field}: this is not supported")
        self.param = field


def of_type(*supported: str, default: str | None = None) -> BeforeValidator:
    """Refuses an object of any other `type`, by name."""

    def check(value: object) -> object:
        if not isinstance(value, dict):
            raise ValueError("must be an object")
        if (kind := value.get("type") or default) not in supported:
            raise ValueError(f"the type {str(kind)[:60]} is not supported here; use {', '.join(supported)}")
        return {**value, "type": kind}

    return BeforeValidator(check)


def text_as_part(kind: str) -> BeforeValidator:
    """A string stands for a list with one part of that type."""
    return BeforeValidator(lambda value: [{"type": kind, "text": value}] if isinstance(value, str) else value)


def chat_content(parts: list[Json]) -> str | list[Json]:
    """Text alone is sent as a string, which every server takes."""
    return parts if any(part["type"] != "text" for part in parts) else "\n".join(part["text"] for part in parts)


def joined(messages: list[Json]) -> list[Json]:
    """Makes one message of a reply's words and tool calls, and one of several system prompts in a row.

    Nothing may come between a call and its result, and some chat templates take only one system prompt.
    """
    result: list[Json] = []
    for role, run in groupby(messages, key=lambda each: "system" if each["role"] == "developer" else each["role"]):
        group = list(run)
        calls = [call for each in group for call in each.get("tool_calls", ())]
        if (calls or role == "system") and not any(isinstance(each["content"], list) for each in group):
            text = "\n\n".join(filter(None, (each["content"] for each in group)))
            rest = {"content": text or None, "tool_calls": calls} if calls else {"content": text}
            group = [with_reasoning({"role": role, **rest}, (each.get(REASONING, "") for each in group))]
        result += group
    return result


def with_reasoning(message: Json, thoughts: Iterable[str]) -> Json:
    """Some servers refuse a tool's result unless the call comes back with the reasoning that led to it."""
    reasoning = "\n\n".join(filter(None, thoughts))
    return {**message, REASONING: reasoning} if reasoning and message["role"] == "assistant" else message


def chat_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chat_function(name: str, **fields: Any) -> Json:
    return {"type": "function", "function": given(name=name, **fields)}


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def other_fields(body: BaseModel, unsupported: tuple[str, ...], ignored: tuple[str, ...]) -> Json:
    """The fields that the protocol's model does not name. They go upstream, as those of a chat completion do."""
    fields = given(**(body.model_extra or {}))
    if refused := next((name for name in unsupported if fields.get(name)), None):
        raise Unsupported(refused)
    return {name: value for name, value in fields.items() if name not in (*unsupported, *ignored)}


def usage_if(streamed: bool) -> Json:
    """Both protocols always report usage, and a streamed chat completion only when it is asked to."""
    return {"stream_options": {"include_usage": True}} if streamed else {}


def calls_of(reply: Completion) -> list[tuple[str, str, str]]:
    """Each tool call's id, name and arguments."""
    functions = [(call.get("id"), call.get("function") or {}) for call in reply.tool_calls]
    return [
        (call_id or new_id("call"), function.get("name") or "", function.get("arguments") or "{}")
        for call_id, function in functions
    ]


def tokens(reply: Completion, *path: str) -> int:
    """A count in the reply's usage, or 0 if the server gave none."""
    value: object = reply.usage
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, int) else 0


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid4().hex}"
