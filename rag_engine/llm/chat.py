"""What the host needs of a chat model, in the shape of OpenAI's protocol."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from rag_engine.llm.reasoning import split_reasoning

Json = dict[str, Any]
TextField = Literal["content", "refusal", "audio"]
"""Where a message has its words. Audio has them in its transcript."""
TOKEN_LIMITS = ("max_completion_tokens", "max_tokens")
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_CALL_BODIES = {"function": "arguments", "custom": "input"}


@dataclass(frozen=True)
class ChatRequest:
    messages: list[Json]
    params: Json = field(default_factory=dict)
    """Every other field of the request (model, tools, temperature, unknown ones), passed on as it is."""


@dataclass(frozen=True)
class Completion:
    text: str
    """The reply without its reasoning."""
    reasoning: str = ""
    tool_calls: tuple[Json, ...] = ()
    finish_reason: str = "stop"
    usage: Json | None = None
    model: str = ""
    raw: Json | None = None
    """The server's whole answer, when there was one."""
    text_field: TextField = "content"


@dataclass(frozen=True)
class Chunk:
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[Json, ...] = ()
    """Fragments, each with the `index` of its call."""
    finish_reason: str | None = None
    usage: Json | None = None
    model: str = ""
    raw: Json | None = None
    text_field: TextField = "content"


class ChatModel(Protocol):
    """Both ways of asking raise `ModelError`, and nothing else, when there is no reply. An empty one is a reply."""

    @property
    def name(self) -> str: ...

    async def complete(self, request: ChatRequest) -> Completion: ...

    def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]: ...

    async def aclose(self) -> None: ...


def text_of(message: Json) -> str:
    """A message's text, whether its content is a string, a list of parts or null."""
    content = message.get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))


def choices_of(answer: Json | None) -> list[Json]:
    listed = (answer or {}).get("choices")
    return [choice for choice in listed if isinstance(choice, dict)] if isinstance(listed, list) else []


def first_choice(answer: Json | None) -> Json:
    """The one that is the reply. Any others are those that `n` asked for."""
    return next((choice for choice in choices_of(answer) if not choice.get("index")), {})


def as_chunk(completion: Completion) -> Chunk:
    """A whole reply as the one piece of a stream."""
    message = first_choice(completion.raw).get("message") or {}
    others = {name: message[name] for name in ("audio", "annotations", "function_call") if message.get(name)}
    return Chunk(
        text=completion.text,
        reasoning=completion.reasoning,
        tool_calls=tuple({**call, "index": index} for index, call in enumerate(completion.tool_calls)),
        finish_reason=completion.finish_reason,
        usage=completion.usage,
        model=completion.model,
        raw={"choices": [{"delta": others}]} if others else None,
        text_field=completion.text_field,
    )


def collect(chunks: Iterable[Chunk]) -> Completion:
    """The reply that a stream adds up to."""
    pieces = list(chunks)
    # Reasoning that only a closing tag marks can be told from the reply only now.
    text, late_reasoning = split_reasoning("".join(piece.text for piece in pieces))
    calls = _join_calls(fragment for piece in pieces for fragment in piece.tool_calls)
    finish_reason = next((piece.finish_reason for piece in reversed(pieces) if piece.finish_reason), None)
    return Completion(
        text=text,
        reasoning="".join(piece.reasoning for piece in pieces) + late_reasoning,
        tool_calls=calls,
        finish_reason=finish_reason or ("tool_calls" if calls else "stop"),
        usage=next((piece.usage for piece in reversed(pieces) if piece.usage), None),
        model=next((piece.model for piece in pieces if piece.model), ""),
        text_field=next((piece.text_field for piece in pieces if piece.text), "content"),
    )


def added_usage(usages: Sequence[Json]) -> Json:
    """Counts are added up, also within details. Anything else is the first call's."""
    total: Json = {}
    for name in dict.fromkeys(name for usage in usages for name in usage):
        first, *_ = values = [usage[name] for usage in usages if usage.get(name) is not None] or [None]
        if all(isinstance(value, dict) for value in values):
            total[name] = added_usage(values)
        else:
            total[name] = sum(values) if all(type(value) in (int, float) for value in values) else first
    return total


def _join_calls(fragments: Iterable[Json]) -> tuple[Json, ...]:
    calls: list[Json] = []
    by_index: dict[object, Json] = {}
    for fragment in fragments:
        index, call_id = fragment.get("index"), fragment.get("id")
        call = by_index.get(index)
        # Some servers give every call the same index, or none: a new id then starts a new call.
        if call is None or (call_id and call.get("id", call_id) != call_id):
            call = by_index[index] = {}
            calls.append(call)
        call.update({key: value for key, value in fragment.items() if value and key not in ("index", *_CALL_BODIES)})
        for kind, body in _CALL_BODIES.items():
            if isinstance(part := fragment.get(kind), dict) and part:
                joined = call.setdefault(kind, {"name": "", body: ""})
                # Some servers repeat the name in every fragment. Clients join one that comes in pieces.
                if (name := str(part.get("name") or "")) != joined["name"]:
                    joined["name"] += name
                joined[body] += str(part.get(body) or "")
    return tuple(calls)
