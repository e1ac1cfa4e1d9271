"""A reply that the model is still writing: its opening can be judged before any of it is sent."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace

from rag_engine.llm.chat import ChatModel, ChatRequest, Chunk, Completion, collect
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

    async def relay(self, sink: Callable[[Chunk], Awaitable[None]]) -> Completion:
        """Sends what has come, exactly as it came, and the rest as it comes."""
        sent = 0
        while sent < len(self._chunks) or not self.task.done():
            if sent == len(self._chunks):
                await self._more()
            else:
                await sink(self._chunks[sent])
                sent += 1
        return self.task.result()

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


def _is_an_opening(text: str) -> bool:
    beyond = text.encode(errors="replace")[OPENING_BYTES:]
    return len(beyond) >= OPENING_BYTES or bool(_SENTENCE_END.search(beyond.decode(errors="ignore")))


def _storable(completion: Completion) -> Completion:
    return replace(completion, text=storable(completion.text), reasoning=storable(completion.reasoning))
