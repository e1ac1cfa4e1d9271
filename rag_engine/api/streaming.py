"""Runs a turn for an HTTP client: stops it when the client leaves, and keeps a quiet stream alive."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from typing import Any, Generic, TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from rag_engine.llm.chat import Chunk
from rag_engine.runtime.request import Sink

KEEP_ALIVE_SECONDS = 5.0
KEEP_ALIVE = format_sse_event(comment="keep-alive")

T = TypeVar("T")


def event(data: object, name: str | None = None) -> bytes:
    return format_sse_event(data_str=json.dumps(data, separators=(",", ":")), event=name)


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """The work's result. It is cancelled if the client leaves first."""
    task, left = asyncio.ensure_future(work), asyncio.ensure_future(_departure(request))
    try:
        done, _ = await asyncio.wait((task, left), return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        left.cancel()
    if task not in done:
        raise ClientDisconnect
    return task.result()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class Relay(Generic[T]):
    """Carries the chunks of a running turn to a server-sent event stream."""

    def __init__(self, work: Callable[[Sink], Coroutine[Any, Any, T]]) -> None:
        self._queue: asyncio.Queue[Chunk | None] = asyncio.Queue()
        self._stirred = asyncio.Event()
        self._task = asyncio.create_task(work(self._put))
        self._task.add_done_callback(self._finished)

    async def start(self, request: Request) -> None:
        """Waits a little for the first chunk, so that an early failure can still be an HTTP status."""
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                await while_connected(request, self._stirred.wait())
        except TimeoutError:
            return
        except BaseException:
            self._task.cancel()
            raise
        if self._task.done() and self._queue.qsize() == 1:
            self._task.result()

    async def chunks(self) -> AsyncIterator[Chunk | None]:
        """None is a pause that calls for a keep-alive."""
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    chunk = await self._queue.get()
            except TimeoutError:
                yield None
                continue
            if chunk is None:
                return
            yield chunk

    def result(self) -> T:
        """Once the chunks have ended. Raises what the turn raised."""
        return self._task.result()

    def result_so_far(self) -> T | None:
        """A reply that is sent in one piece is complete before its headers go out."""
        return self._task.result() if self._task.done() and not self._task.exception() else None

    def response(self, events: AsyncIterator[bytes], headers: Mapping[str, str] | None = None) -> StreamingResponse:
        return _EventStream(events, headers or {}, self._task)

    async def _put(self, chunk: Chunk) -> None:
        self._queue.put_nowait(chunk)
        self._stirred.set()

    def _finished(self, task: asyncio.Task[T]) -> None:
        self._queue.put_nowait(None)
        self._stirred.set()


class _EventStream(StreamingResponse):
    def __init__(self, events: AsyncIterator[bytes], headers: Mapping[str, str], task: asyncio.Task[Any]) -> None:
        unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(events, headers={**unbuffered, **headers}, media_type="text/event-stream")
        self._task = task

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await while_connected(Request(scope, receive), self.stream_response(send))
        finally:
            self._task.cancel()
