"""Gives a request its `n` choices, from a model that ignores `n` too."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from rag_engine.errors import ModelError
from rag_engine.llm.chat import (
    ChatModel,
    ChatRequest,
    Chunk,
    Completion,
    Json,
    added_usage,
    choices_of,
    collect,
    first_choice,
)

MOST_FURTHER_CALLS = 15


class EveryChoice:
    """Each choice that the model leaves out is asked for in a call of its own."""

    def __init__(self, model: ChatModel, wanted: int, guarded: Callable[[Json], bool] | None = None) -> None:
        """Only the first choice is checked. So a further one with a `guarded` call is replaced by the first."""
        self.name = model.name
        self._model = model
        self._wanted = wanted
        self._guarded = guarded

    async def complete(self, request: ChatRequest) -> Completion:
        first = await self._model.complete(request)
        choices = choices_of(first.raw) or [_as_choice(first, 0)]
        further = await self._further(request, len(choices))
        choices += [_as_choice(each, index) for index, each in enumerate(further, len(choices))]
        choices = self._screened(choices, _as_choice(first, 0), "message")
        return replace(first, usage=_usage(first.usage, further), raw={**(first.raw or {}), "choices": choices})

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        given, first = {"0"}, []
        async with aclosing(self._model.stream(_single(request) if self._guarded else request)) as chunks:
            async for chunk in chunks:
                given |= {str(choice.get("index") or 0) for choice in choices_of(chunk.raw)}
                first.append(chunk)
                yield chunk
        if further := await self._further(request, len(given)):
            whole = collect(first)
            choices = [_as_choice(each, index, "delta") for index, each in enumerate(further, len(given))]
            choices = self._screened(choices, _as_choice(whole, 0, "delta"), "delta")
            yield Chunk(usage=_usage(whole.usage, further), raw={"choices": choices})

    async def aclose(self) -> None:
        """The model stays its owner's to close."""

    def _screened(self, choices: list[Json], first: Json, part: str) -> list[Json]:
        def is_unchecked(choice: Json) -> bool:
            message = choice.get(part) or {}
            calls = [*(message.get("tool_calls") or ()), {"function": message.get("function_call")}]
            return bool(choice.get("index") and self._guarded and any(map(self._guarded, calls)))

        return [{**first, "index": choice["index"]} if is_unchecked(choice) else choice for choice in choices]

    async def _further(self, request: ChatRequest, given: int) -> list[Completion]:
        if self._wanted - given > MOST_FURTHER_CALLS:
            cause = f"n: the model gives {given} at a time, so ask for {given + MOST_FURTHER_CALLS} choices at most"
            raise ModelError(cause, 400).about("n")
        params = {name: value for name, value in request.params.items() if name not in ("n", "stream_options")}
        calls = [
            asyncio.ensure_future(self._model.complete(ChatRequest(request.messages, params)))
            for _ in range(given, self._wanted)
        ]
        try:
            return await asyncio.gather(*calls)
        finally:
            for call in calls:
                call.cancel()


def _single(request: ChatRequest) -> ChatRequest:
    return ChatRequest(request.messages, {name: value for name, value in request.params.items() if name != "n"})


def _as_choice(reply: Completion, index: int, part: str = "message") -> Json:
    choice = first_choice(reply.raw)
    message = {"role": "assistant", **choice.get("message", {})}
    if reply.text_field == "content" and (reply.text or not reply.tool_calls):
        message["content"] = reply.text
    if reply.tool_calls:
        numbered = [{**call, "index": position} for position, call in enumerate(reply.tool_calls)]
        message["tool_calls"] = numbered if part == "delta" else list(reply.tool_calls)
    return {"index": index, part: message, "logprobs": choice.get("logprobs"), "finish_reason": reply.finish_reason}


def _usage(first: Json | None, further: list[Completion]) -> Json | None:
    return added_usage([usage for usage in (first, *(each.usage for each in further)) if usage]) or None
