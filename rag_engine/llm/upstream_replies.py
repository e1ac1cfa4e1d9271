"""Reads what OpenAI-compatible servers send, trusting none of its shape."""

import json
import re
from dataclasses import replace

from rag_engine.errors import ModelError
from rag_engine.llm.chat import REASONING_FIELDS, Chunk, Completion, Json, TextField, first_choice, text_of
from rag_engine.llm.reasoning import split_reasoning
from rag_engine.textfiles import storable

DONE = "[DONE]"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def sendable_json(data: bytes | str) -> object:
    """The value, without NaN and halves of characters, which could not be sent on to a client."""
    text = data if isinstance(data, str) else data.decode("utf-8-sig", errors="replace")
    value: object = json.loads(text, parse_constant=lambda _: None)
    if _SURROGATE_ESCAPE.search(text):
        value = json.loads(storable(json.dumps(value, ensure_ascii=False)))
    return value


def parse(data: bytes | str) -> Json:
    try:
        body = sendable_json(data)
    except (ValueError, RecursionError):
        raise ModelError("the model server's answer is not JSON") from None
    if not isinstance(body, dict):
        raise ModelError("the model server's answer is not a JSON object")
    if body.get("error"):
        raise with_details(ModelError(f"the model server reported an error: {error_text(body)}"), body)
    return body


def with_details(error: ModelError, body: object) -> ModelError:
    """Adds the `code`, `type` and `param` of an error body, which clients act on."""
    details = _object(_object(body).get("error")) or _object(body)
    code = details.get("code")
    error.upstream_code, error.upstream_type = _string(code) or None, _string(details.get("type")) or None
    # An error within a stream has no status of its own. Some servers put one in `code`.
    if error.upstream_status is None and (code == "context_length_exceeded" or code in range(400, 600)):
        error.upstream_status = code if isinstance(code, int) else 400
    return error.about(_string(details.get("param")) or None)


def error_text(body: object) -> str:
    """The message in an error body, however it is nested."""
    if isinstance(body, dict):
        return error_text(body.get("error") or body.get("message") or body.get("detail"))
    return " ".join(body.split()) if isinstance(body, str) else ""


def read_completion(body: Json) -> Completion:
    if not isinstance(first_choice(body).get("message"), dict):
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
        text_field=whole.text_field,
    )


def read_chunk(body: Json, part: str = "delta") -> Chunk:
    """One event of a stream. Reasoning between tags is still in its text."""
    choice = first_choice(body)
    message = _object(choice.get(part))
    texts: dict[TextField, str] = {
        "content": text_of(message),
        "refusal": _string(message.get("refusal")),
        "audio": _string(_object(message.get("audio")).get("transcript")),
    }
    text_field: TextField = next((name for name, text in texts.items() if text), "content")
    return Chunk(
        text=storable(texts[text_field]),
        reasoning=storable(next(filter(None, (_string(message.get(name)) for name in REASONING_FIELDS)), "")),
        tool_calls=tuple(map(_tool_call, _objects(message.get("tool_calls")))),
        finish_reason=_string(choice.get("finish_reason")) or None,
        usage=_object(body.get("usage")) or None,
        model=_string(body.get("model")),
        raw=body,
        text_field=text_field,
    )


def has_begun(chunk: Chunk) -> bool:
    """Whether it holds any of a reply, and not only a role or white space."""
    delta = _object(first_choice(chunk.raw).get("delta"))
    others = delta.get("audio") or delta.get("function_call")
    return bool(chunk.text.strip() or chunk.reasoning or chunk.tool_calls or others)


def with_text(chunk: Chunk, *parts: tuple[str, str]) -> Chunk:
    """The chunk with its text sorted into (reply, reasoning) parts."""
    texts, reasonings = zip(*parts, strict=True)
    return replace(chunk, text="".join(texts), reasoning=chunk.reasoning + "".join(reasonings))


def _tool_call(call: Json) -> Json:
    function = call.get("function") or {}
    if not isinstance(function, dict) or not isinstance(call.get("index"), int | None):
        raise ModelError("the model server sent a malformed tool call")
    if isinstance(function.get("arguments"), str | None):
        return call
    return {**call, "function": {**function, "arguments": json.dumps(function["arguments"])}}


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
