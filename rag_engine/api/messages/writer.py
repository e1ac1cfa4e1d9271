"""Replies as messages. Words are streamed as they come, and tool calls follow whole."""

import json
from contextlib import suppress

from rag_engine.api.problems import body_of
from rag_engine.api.streaming import KEEP_ALIVE, event
from rag_engine.api.translation import calls_of, tokens
from rag_engine.errors import ModelError, RagEngineError
from rag_engine.llm.chat import Chunk, Completion, Json
from rag_engine.llm.upstream_replies import sendable_json
from rag_engine.trace import Trace


class MessageWriter:
    def __init__(self, message_id: str, model: str, shows_thinking: bool) -> None:
        self._head = {"id": message_id, "type": "message", "role": "assistant", "model": model}
        self._shows_thinking = shows_thinking
        self._index = -1
        self._open: str | None = None
        """The type of the block that is being streamed."""

    async def whole(self, reply: Completion, trace: Trace | None) -> Json:
        blocks = [_block(kind, words) for kind, words in self._words(reply)] + _tool_uses(reply)
        return {**self._head, "content": blocks, **_stop(reply), "usage": _usage(reply)}

    def opening(self) -> bytes:
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": _usage(Completion(""))}
        return _event("message_start", message={**self._head, **empty})

    def piece(self, chunk: Chunk) -> bytes:
        events = b""
        for kind, words in self._words(chunk):
            if kind != self._open:
                events += self._start(_block(kind, ""))
            events += self._delta({"type": f"{kind}_delta", kind: words})
        return events or KEEP_ALIVE

    async def ending(self, reply: Completion, trace: Trace | None, our_fields: Json) -> bytes:
        events = b""
        for use in _tool_uses(reply):
            events += self._start({**use, "input": {}})
            events += self._delta({"type": "input_json_delta", "partial_json": json.dumps(use["input"])})
        events += self._close() + _event("message_delta", delta=_stop(reply), usage=_usage(reply), **our_fields)
        return events + _event("message_stop")

    def failure(self, error: RagEngineError) -> bytes:
        return event(body_of("/v1/messages", error), "error")

    def _words(self, said: Completion | Chunk) -> list[tuple[str, str]]:
        kinds = {"thinking": said.reasoning if self._shows_thinking else "", "text": said.text}
        return [(kind, words) for kind, words in kinds.items() if words]

    def _start(self, block: Json) -> bytes:
        closing = self._close()
        self._index, self._open = self._index + 1, block["type"]
        return closing + _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, delta: Json) -> bytes:
        return _event("content_block_delta", index=self._index, delta=delta)

    def _close(self) -> bytes:
        return _event("content_block_stop", index=self._index) if self._open else b""


def _event(kind: str, **fields: object) -> bytes:
    return event({"type": kind, **fields}, kind)


def _block(kind: str, words: str) -> Json:
    return {"type": kind, kind: words, **({"signature": ""} if kind == "thinking" else {})}


def _tool_uses(reply: Completion) -> list[Json]:
    return [
        {"type": "tool_use", "id": call_id, "name": name, "input": _input(arguments, reply.finish_reason == "length")}
        for call_id, name, arguments in calls_of(reply)
    ]


def _input(arguments: str, cut_off: bool) -> Json:
    """A call that was cut off has none, and the stop reason tells the client not to run it."""
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := sendable_json(arguments), dict):
            return parsed
    if cut_off:
        return {}
    raise ModelError("the model called a tool with arguments that are not a JSON object")


def _stop(reply: Completion) -> Json:
    if reply.finish_reason == "length":
        reason = "max_tokens"
    elif reply.finish_reason == "content_filter" or reply.text_field == "refusal":
        reason = "refusal"
    else:
        reason = "tool_use" if reply.tool_calls else "end_turn"
    return {"stop_reason": reason, "stop_sequence": None}


def _usage(reply: Completion) -> Json:
    """Here the input does not include what was read from a cache, or written to one."""
    read, written = (tokens(reply, "prompt_tokens_details", name) for name in ("cached_tokens", "cache_write_tokens"))
    return {
        "input_tokens": max(0, tokens(reply, "prompt_tokens") - read - written),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": tokens(reply, "completion_tokens"),
        "output_tokens_details": {"thinking_tokens": tokens(reply, "completion_tokens_details", "reasoning_tokens")},
    }
