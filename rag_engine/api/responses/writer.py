"""Replies as responses. Words are streamed as they come, and function calls follow whole."""

import time
from collections.abc import Awaitable, Callable
from itertools import count

from rag_engine.api.problems import body_of
from rag_engine.api.streaming import KEEP_ALIVE, event
from rag_engine.api.translation import calls_of, new_id, tokens
from rag_engine.errors import RagEngineError
from rag_engine.llm.chat import Chunk, Completion, Json, as_chunk
from rag_engine.trace import Trace

Keep = Callable[[Json, Trace | None], Awaitable[None]]
"""Stores a finished response."""

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponseWriter:
    def __init__(self, fields: Json, keep: Keep) -> None:
        self._head = {"id": new_id("resp"), "object": "response", "created_at": int(time.time()), **fields}
        self._keep = keep
        self._numbers = count()
        self._output: list[Json] = []
        self._open: str | None = None
        """The type of the part that is being streamed, which is the only one of the last item."""
        self._words: list[str] = []

    async def whole(self, reply: Completion, trace: Trace | None) -> Json:
        self.piece(as_chunk(reply))
        self._finish_output(reply)
        return await self._kept(reply, trace)

    def opening(self) -> bytes:
        response = self._response("in_progress")
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def piece(self, chunk: Chunk) -> bytes:
        events = b""
        said = "refusal" if chunk.text_field == "refusal" else "output_text"
        for kind, words in (("reasoning_text", chunk.reasoning), (said, chunk.text)):
            if words:
                events += b"" if kind == self._open else self._close() + self._start(kind)
                self._words.append(words)
                events += self._part_event(f"{kind}.delta", delta=words, **_no_logprobs(kind))
        return events or KEEP_ALIVE

    async def ending(self, reply: Completion, trace: Trace | None, our_fields: Json) -> bytes:
        events = self._finish_output(reply)
        response = await self._kept(reply, trace)
        return events + self._event(response["status"], response={**response, **our_fields})

    def failure(self, error: RagEngineError) -> bytes:
        """OpenAI's SDK raises on an event with an `error` object. Other clients look for the failed response."""
        details = body_of("/v1/responses", error)["error"]
        code = "server_error" if details["code"] == error.code else details["code"]  # The protocol lists none of ours.
        failed = self._event("failed", response=self._response("failed", error={**details, "code": code}))
        fields = {**details, "type": "error", "sequence_number": next(self._numbers), "error": details}
        return failed + event(fields, "error")

    async def _kept(self, reply: Completion, trace: Trace | None) -> Json:
        reason = _INCOMPLETE.get(reply.finish_reason)
        details = {"reason": reason} if reason else None
        response = self._response(_status(reply), incomplete_details=details, usage=_usage(reply))
        await self._keep(response, trace)
        return response

    def _finish_output(self, reply: Completion) -> bytes:
        events = b""
        if not (reply.tool_calls or self._output):  # An empty reply is still a message.
            events += self._start("output_text")
        events += self._close(_status(reply))
        for call_id, name, arguments in calls_of(reply):
            events += self._add("fc", type="function_call", call_id=call_id, name=name, arguments="")
            events += self._item_event("function_call_arguments.delta", delta=arguments)
            events += self._item_event("function_call_arguments.done", name=name, arguments=arguments)
            events += self._done(arguments=arguments, status=_status(reply))
        return events

    def _start(self, kind: str) -> bytes:
        self._open, self._words = kind, []
        if kind == "reasoning_text":
            added = self._add("rs", type="reasoning", summary=[], content=[])
        else:
            added = self._add("msg", type="message", role="assistant", content=[])
        return added + self._part_event("content_part.added", part=_part(kind, ""))

    def _close(self, status: str = "completed") -> bytes:
        if (kind := self._open) is None:
            return b""
        self._open, words = None, "".join(self._words)
        part = _part(kind, words)
        return (
            self._part_event(f"{kind}.done", **{_field_of(kind): words}, **_no_logprobs(kind))
            + self._part_event("content_part.done", part=part)
            + self._done(content=[part], status=status)
        )

    def _add(self, prefix: str, **fields: object) -> bytes:
        self._output.append({"id": new_id(prefix), "status": "in_progress", **fields})
        return self._event("output_item.added", output_index=len(self._output) - 1, item=self._output[-1])

    def _done(self, **fields: object) -> bytes:
        self._output[-1] |= fields
        return self._event("output_item.done", output_index=len(self._output) - 1, item=self._output[-1])

    def _part_event(self, name: str, **fields: object) -> bytes:
        return self._item_event(name, content_index=0, **fields)

    def _item_event(self, name: str, /, **fields: object) -> bytes:
        return self._event(name, item_id=self._output[-1]["id"], output_index=len(self._output) - 1, **fields)

    def _event(self, name: str, /, **fields: object) -> bytes:
        kind = f"response.{name}"
        return event({"type": kind, "sequence_number": next(self._numbers), **fields}, kind)

    def _response(self, status: str, **fields: object) -> Json:
        unset = dict.fromkeys(("error", "incomplete_details", "usage"))
        return {**self._head, "status": status, "output": self._output, **unset, **fields}


def _status(reply: Completion) -> str:
    return "incomplete" if reply.finish_reason in _INCOMPLETE else "completed"


def _field_of(kind: str) -> str:
    return "refusal" if kind == "refusal" else "text"


def _part(kind: str, words: str) -> Json:
    return {"type": kind, _field_of(kind): words, **({"annotations": []} if kind == "output_text" else {})}


def _no_logprobs(kind: str) -> Json:
    return {"logprobs": []} if kind == "output_text" else {}


def _usage(reply: Completion) -> Json:
    read, written = tokens(reply, "prompt_tokens"), tokens(reply, "completion_tokens")
    cache = {name: tokens(reply, "prompt_tokens_details", name) for name in ("cached_tokens", "cache_write_tokens")}
    return {
        "input_tokens": read,
        "input_tokens_details": cache,
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": tokens(reply, "completion_tokens_details", "reasoning_tokens")},
        "total_tokens": read + written,
    }
