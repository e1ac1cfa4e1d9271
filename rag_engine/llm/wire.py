"""Reads what OpenAI-compatible servers send, trusting none of its shape."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import replace

from rag_engine.errors import ModelError
from rag_engine.llm.chat import Chunk, Completion, Json, text_of
from rag_engine.llm.reasoning import split_reasoning

DONE = b"[DONE]"
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


def parse(data: bytes) -> Json:
    try:
        # NaN is not JSON, and could not be sent on to a client.
        body = json.loads(data, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        raise ModelError("the model server's answer is not JSON") from None
    if not isinstance(body, dict):
        raise ModelError("the model server's answer is not a JSON object")
    if body.get("error"):
        raise ModelError(f"the model server reported an error: {error_text(body)}")
    return body


def error_text(body: object) -> str:
    """The message in an error body, however it is nested."""
    if isinstance(body, dict):
        return error_text(body.get("error") or body.get("message") or body.get("detail"))
    return " ".join(body.split()) if isinstance(body, str) else ""


def read_completion(body: Json) -> Completion:
    if not isinstance(_first_choice(body).get("message"), dict):
        raise ModelError("the model server's answer has no message")
    whole = read_chunk(body, "message")
    text, reasoning = split_reasoning(whole.text)
    return Completion(
        text=text,
        reasoning=whole.reasoning or reasoning,
        tool_calls=whole.tool_calls,
        finish_reason=whole.finish_reason or ("tool_calls" if whole.tool_calls else "stop"),
        usage=whole.usage,
        model=whole.model,
        raw=body,
    )


def read_chunk(body: Json, part: str = "delta") -> Chunk:
    """One event of a stream. Reasoning between tags is still in its text."""
    choice = _first_choice(body)
    message = _object(choice.get(part))
    return Chunk(
        text=_storable(text_of(message) or _string(message.get("refusal"))),
        reasoning=_storable(next(filter(None, (_string(message.get(name)) for name in _REASONING_FIELDS)), "")),
        tool_calls=tuple(map(_tool_call, _objects(message.get("tool_calls")))),
        finish_reason=_string(choice.get("finish_reason")) or None,
        usage=_object(body.get("usage")) or None,
        model=_string(body.get("model")),
        raw=body,
    )


def with_text(chunk: Chunk, *parts: tuple[str, str]) -> Chunk:
    """The chunk with its text sorted into (reply, reasoning) parts."""
    texts, reasonings = zip(*parts, strict=True)
    return replace(chunk, text="".join(texts), reasoning=chunk.reasoning + "".join(reasonings))


def require_reply(completion: Completion) -> Completion:
    if completion.text.strip() or completion.tool_calls or completion.finish_reason == "function_call":
        return completion
    if completion.finish_reason == "content_filter":
        raise ModelError("the model server's content filter withheld the reply", 400)
    if completion.reasoning:
        raise ModelError("the model gave reasoning but no reply; it may need a higher max_tokens")
    raise ModelError("the model gave an empty reply")


async def events(body: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """The data of each server-sent event. Lines are split as bytes, since JSON may hold Unicode's other line ends."""
    pending = b""
    async for data in body:
        *lines, pending = (pending + data).split(b"\n")
        for line in lines:
            if event := _data(line):
                yield event
    if event := _data(pending):
        yield event


def _data(line: bytes) -> bytes:
    return line.removeprefix(b"data:").strip() if line.startswith(b"data:") else b""


def _first_choice(body: Json) -> Json:
    return next((choice for choice in _objects(body.get("choices")) if not choice.get("index")), {})


def _tool_call(call: Json) -> Json:
    function = call.get("function") or {}
    if not isinstance(function, dict) or not isinstance(call.get("index"), int | None):
        raise ModelError("the model server sent a malformed tool call")
    if isinstance(function.get("arguments"), str | None):
        return call
    return {**call, "function": {**function, "arguments": json.dumps(function["arguments"])}}


def _storable(text: str) -> str:
    """PostgreSQL takes no NUL, and UTF-8 no lone surrogate."""
    return text.replace("\0", "").encode(errors="replace").decode()


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
