"""An HTTP chat model and client that cost next to nothing, since they share the machine with what is measured."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import repeat
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from rag_engine.evaluation.bench.common import ANSWER

_BACKLOG = 2048
_PATIENCE_SECONDS = 120
_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
_BODY = {"id": "0", "object": "chat.completion", "created": 0, "model": "bench", "usage": _USAGE}


@dataclass
class StandIn:
    url: str = ""
    delay: float = 0.0
    answers: Iterator[str] = field(default_factory=lambda: repeat(ANSWER))


class BenchResponse(NamedTuple):
    status: int
    """0 if none came."""
    body: bytes = b""

    @property
    def ok(self) -> bool:
        return self.status == HTTPStatus.OK

    def json(self) -> Any:
        return json.loads(self.body)


def _framed(first_line: str, body: object, *headers: str) -> bytes:
    data = b"" if body is None else json.dumps(body).encode()
    lines = (first_line, *headers, "Content-Type: application/json", f"Content-Length: {len(data)}", "", "")
    return "\r\n".join(lines).encode() + data


async def _read(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """One message's head and body."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    return head, await reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r\n")[0] or 0))


@asynccontextmanager
async def stand_in() -> AsyncIterator[StandIn]:
    model, writers = StandIn(), set[asyncio.StreamWriter]()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.add(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while await _read(reader):
                await asyncio.sleep(model.delay)
                message = {"role": "assistant", "content": next(model.answers)}
                choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
                writer.write(_framed("HTTP/1.1 200 OK", {**_BODY, "choices": choices}))
        writers.remove(writer)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, backlog=_BACKLOG) as server:
        model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        try:
            yield model
        finally:
            for writer in writers:
                writer.close()
            await asyncio.sleep(0)


class BenchConnection:
    """It connects at its first request, and stays open."""

    def __init__(self, url: str, *headers: str) -> None:
        self._url = urlsplit(url)
        self._headers = (f"Host: {self._url.netloc}", *headers)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, path: str, body: object = None) -> BenchResponse:
        """A POST, or with no body a GET."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                self._streams = self._streams or await asyncio.open_connection(self._url.hostname, self._url.port)
                reader, writer = self._streams
                writer.write(_framed(f"{'GET' if body is None else 'POST'} {path} HTTP/1.1", body, *self._headers))
                head, content = await _read(reader)
        except (OSError, asyncio.IncompleteReadError):
            self.close()
            return BenchResponse(0)
        return BenchResponse(int(head.split()[1]), content)

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


async def send_once(url: str, path: str, body: object = None, *headers: str) -> BenchResponse:
    with closing(BenchConnection(url, *headers)) as connection:
        return await connection.send(path, body)
