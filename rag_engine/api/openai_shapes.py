"""Replies in the shape of OpenAI's protocol. What the upstream server sent is kept, but for what we changed."""

import time
from dataclasses import dataclass, field

from rag_engine.llm.chat import Chunk, Completion, Json

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


@dataclass
class Envelope:
    """The fields that every part of one reply shares."""

    id: str
    model: str
    created: int = field(default_factory=lambda: int(time.time()))
    _begun: bool = False
    _finished: bool = False

    def whole(self, reply: Completion) -> Json:
        first, others = _choices(reply.raw)
        message = _message(first.get("message") or {}, reply)
        message |= {"role": "assistant", "content": reply.text or None}
        if message["content"] != (first.get("message") or {}).get("content"):
            first = {**first, "logprobs": None}
        choice = {**first, "index": 0, "message": message, "finish_reason": reply.finish_reason}
        return self._body("chat.completion", reply.raw, [choice, *others], reply.usage)

    def piece(self, chunk: Chunk) -> Json | None:
        """None for a chunk with no choice in it: usage is sent once, at the end, for the whole turn."""
        first, others = _choices(chunk.raw)
        delta = _message(first.get("delta") or {}, chunk)
        if chunk.text or delta.get("content"):
            delta["content"] = chunk.text
        choices = others
        if first or delta or chunk.finish_reason:
            role = {} if self._begun else {"role": "assistant"}
            self._begun, self._finished = True, self._finished or bool(chunk.finish_reason)
            choices = [{**first, "index": 0, "delta": delta | role, "finish_reason": chunk.finish_reason}, *others]
        return self._body("chat.completion.chunk", chunk.raw, choices, None) if choices else None

    def ending(self, reply: Completion, with_usage: bool) -> list[Json]:
        """What is still owed once the reply has been sent."""
        finish = None if self._finished else self.piece(Chunk(finish_reason=reply.finish_reason))
        usage = self._body("chat.completion.chunk", None, [], reply.usage) if with_usage and reply.usage else None
        return [body for body in (finish, usage) if body]

    def _body(self, kind: str, raw: Json | None, choices: list[Json], usage: Json | None) -> Json:
        model = self.model or (raw or {}).get("model", "")
        ours = {"id": self.id, "object": kind, "created": self.created, "model": model}
        return {**(raw or {}), **ours, "choices": choices, "usage": usage}


def _choices(raw: Json | None) -> tuple[Json, list[Json]]:
    """The first choice, which is the reply, and any others that `n` asked for."""
    listed = (raw or {}).get("choices")
    choices = [choice for choice in listed if isinstance(choice, dict)] if isinstance(listed, list) else []
    first = next((choice for choice in choices if not choice.get("index")), {})
    return first, [choice for choice in choices if choice.get("index")]


def _message(sent: Json, reply: Completion | Chunk) -> Json:
    message = dict(sent)
    if reply.reasoning and not any(message.get(name) for name in _REASONING_FIELDS):
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message["tool_calls"] = list(reply.tool_calls)
    return message
