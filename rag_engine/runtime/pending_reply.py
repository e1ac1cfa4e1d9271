"""A reply that the model is still writing: its opening can be judged before any of it is sent."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import replace

from rag_engine.llm.chat import ChatModel, ChatRequest, Chunk, Completion, Json, as_chunk, collect, first_choice
from rag_engine.textfiles import storable

OPENING_BYTES = 200
"""An opening ends with the first sentence that ends after so many bytes, and at twice as many in any case."""
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。！？]")


class PendingReply:
    def __init__(self, model: ChatModel, request: ChatRequest, streamed: bool) -> None:
        self.request = request
        self._chunks: list[Chunk] = []
        self._grown = asyncio.Event()
        self.task = asyncio.create_task(self._streamed(model) if streamed else self._at_once(model))
        self.task.add_done_callback(lambda _: self._grown.set())

    @property
    def finished(self) -> Completion | None:
        task = self.task
        return task.result() if task.done() and not task.cancelled() and not task.exception() else None

    @property
    def function_call(self) -> tuple[Json, ...]:
        """A finished reply's call in the older shape that `functions` asks for, as a tool call."""
        return function_call_in(self._chunks or [as_chunk(self.finished)]) if self.finished else ()

    async def whole(self) -> Completion:
        return await self.task

    async def opening(self) -> Completion:
        """The whole reply, unless it is streamed and long. A tool call is awaited whole."""
        while not self.task.done():
            so_far = collect(self._chunks) if any(chunk.text for chunk in self._chunks[-8:]) else None
            if so_far and not so_far.tool_calls and _is_an_opening(so_far.text):
                return _storable(so_far)
            await self._more()
        return self.task.result()

    async def chunks(self, start: int = 0) -> AsyncIterator[Chunk]:
        """What has come, exactly as it came, and the rest as it comes. `whole` then says whether it failed."""
        while start < len(self._chunks) or not self.task.done():
            if start == len(self._chunks):
                await self._more()
            else:
                yield self._chunks[start]
                start += 1

    async def _more(self) -> None:
        self._grown.clear()
        await self._grown.wait()

    async def _at_once(self, model: ChatModel) -> Completion:
        return _storable(await model.complete(self.request))

    async def _streamed(self, model: ChatModel) -> Completion:
        async with aclosing(model.stream(self.request)) as stream:
            async for chunk in stream:
                self._chunks.append(chunk)
                self._grown.set()
        return _storable(collect(self._chunks))


def function_call_in(chunks: Iterable[Chunk]) -> tuple[Json, ...]:
    deltas = (first_choice(chunk.raw).get("delta") for chunk in chunks)
    parts = [delta["function_call"] for delta in deltas if isinstance(delta, dict) and delta.get("function_call")]
    return collect([Chunk(tool_calls=tuple({"function": part} for part in parts))]).tool_calls if parts else ()


def _is_an_opening(text: str) -> bool:
    beyond = text.encode(errors="replace")[OPENING_BYTES:]
    return len(beyond) >= OPENING_BYTES or bool(_SENTENCE_END.search(beyond.decode(errors="ignore")))


def _storable(completion: Completion) -> Completion:
    return replace(completion, text=storable(completion.text), reasoning=storable(completion.reasoning))
