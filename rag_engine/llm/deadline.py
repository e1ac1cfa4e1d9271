"""One deadline for all of a turn's calls to the model, with their retries."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from time import monotonic

from rag_engine.errors import ModelError
from rag_engine.llm.chat import ChatModel, ChatRequest, Chunk, Completion
from rag_engine.settings import Settings

MODEL_TIMEOUTS_PER_TURN = 1.5
MODEL_TIMEOUTS_PER_STREAM = 10
"""By default a reply that is arriving gets longer, since the bare model would have finished it."""


@dataclass(frozen=True)
class Deadline:
    began: float = 0
    seconds: float | None = None
    seconds_if_streaming: float | None = None

    @classmethod
    def of(cls, settings: Settings, began: float) -> "Deadline":
        """The local model has none by default: its first turn waits for a download."""
        if settings.turn_timeout or settings.uses_local_model:
            return cls(began, settings.turn_timeout, settings.turn_timeout)
        timeout = settings.model_timeout
        return cls(began, MODEL_TIMEOUTS_PER_TURN * timeout, MODEL_TIMEOUTS_PER_STREAM * timeout)

    def halfway(self) -> "Deadline":
        """Leaves half of the remaining time for what comes after."""
        return replace(self, seconds=self.seconds and (monotonic() - self.began + self.seconds) / 2)

    @asynccontextmanager
    async def enforced(self, streaming: bool = False) -> AsyncIterator[None]:
        seconds = self.seconds_if_streaming if streaming else self.seconds
        try:
            async with asyncio.timeout(seconds and self.began + seconds - monotonic()) as timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise ModelError(f"the turn ran out of time after {seconds:.1f} s (TURN_TIMEOUT)") from None


class UntilDeadline:
    """A call that is late fails like any other, so the turn can still send a reply that it already has."""

    def __init__(self, model: ChatModel, deadline: Deadline) -> None:
        self.name = model.name
        self._model = model
        self._deadline = deadline

    async def complete(self, request: ChatRequest) -> Completion:
        async with self._deadline.enforced():
            return await self._model.complete(request)

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        chunk = None
        async with aclosing(self._model.stream(request)) as chunks:
            while True:
                async with self._deadline.enforced(streaming=chunk is not None):
                    chunk = await anext(chunks, None)
                if chunk is None:
                    return
                yield chunk

    async def aclose(self) -> None:
        """The model stays its owner's to close."""
