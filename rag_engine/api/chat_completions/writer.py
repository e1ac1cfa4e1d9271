"""Replies as chat completions. What the upstream server sent is kept, but for what we changed."""

import time
from dataclasses import dataclass, field

from fastapi.sse import format_sse_event

from rag_engine.api.problems import body_of
from rag_engine.api.streaming import event
from rag_engine.errors import RagEngineError
from rag_engine.llm.chat import REASONING_FIELDS, Chunk, Completion, Json, choices_of, first_choice
from rag_engine.trace import Trace


@dataclass
class CompletionWriter:
    id: str
    model: str
    with_usage: bool
    created: int = field(default_factory=lambda: int(time.time()))
    _begun: bool = False
    _finished: bool = False
    _held: list[Json] = field(default_factory=list)

    async def whole(self, reply: Completion, trace: Trace | None) -> Json:
        first, others = _choices(reply.raw)
        sent = first.get("message") or {}
        content = reply.text if reply.text_field == "content" else None
        if not content and (reply.tool_calls or (sent and sent.get("content") is None)):
            content = None
        message = _message(sent, reply) | {"role": "assistant", "content": content}
        if content != sent.get("content"):
            first = {**first, "logprobs": None}
        choice = {**first, "index": 0, "message": message, "finish_reason": reply.finish_reason}
        return self._body("chat.completion", reply.raw, [choice, *others], reply.usage)

    def opening(self) -> bytes:
        return b""

    def piece(self, chunk: Chunk) -> bytes:
        body = self._chunk(chunk)
        if body and self._finished:
            self._held.append(body)
        return event(body) if body and not self._finished else b""

    async def ending(self, reply: Completion, trace: Trace | None, our_fields: Json) -> bytes:
        if not self._finished:
            self.piece(Chunk(finish_reason=reply.finish_reason))
        if self.with_usage and reply.usage:
            self._held.append(self._body("chat.completion.chunk", None, [], reply.usage))
        *closing, last = self._held
        return b"".join(map(event, [*closing, {**last, **our_fields}])) + format_sse_event(data_str="[DONE]")

    def failure(self, error: RagEngineError) -> bytes:
        return event(body_of("/v1/chat/completions", error))

    def _chunk(self, chunk: Chunk) -> Json | None:
        """None for a chunk with no choice in it: usage is sent once, at the end, for the whole turn."""
        first, others = _choices(chunk.raw)
        delta = _message(first.get("delta") or {}, chunk)
        if chunk.text_field == "content" and (chunk.text or delta.get("content")):
            delta["content"] = chunk.text
        choices = others
        if first or delta or chunk.finish_reason:
            role = {} if self._begun else {"role": "assistant"}
            self._begun, self._finished = True, self._finished or bool(chunk.finish_reason)
            choices = [{**first, "index": 0, "delta": delta | role, "finish_reason": chunk.finish_reason}, *others]
        return self._body("chat.completion.chunk", chunk.raw, choices, None) if choices else None

    def _body(self, kind: str, raw: Json | None, choices: list[Json], usage: Json | None) -> Json:
        ours = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return {**(raw or {}), **ours, "choices": choices, "usage": usage}


def _choices(raw: Json | None) -> tuple[Json, list[Json]]:
    return first_choice(raw), [choice for choice in choices_of(raw) if choice.get("index")]


def _message(sent: Json, reply: Completion | Chunk) -> Json:
    message = dict(sent)
    if reply.reasoning and not any(message.get(name) for name in REASONING_FIELDS):
        message["reasoning_content"] = reply.reasoning
    if reply.text_field == "refusal":
        message["refusal"] = reply.text
    if reply.tool_calls:
        message["tool_calls"] = list(reply.tool_calls)
    return message
