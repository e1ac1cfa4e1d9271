"""An HTTP chat model and client that cost next to nothing, since they share the machine with what is measured."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from rag_engine.evaluation.bench.common import ANSWER

_BACKLOG = 2048
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
_BODY = {"id": "0", "object": "chat.completion", "created": 0, "model": "bench", "choices": [_CHOICE], "usage": _USAGE}


@dataclass
class StandIn:
    url: str = ""
    delay: float = 0.0


def _framed(first_line: str, body: object, *headers: str) -> bytes:
    data = json.dumps(body).encode()
    lines = (first_line, *headers, "Content-Type: application/json", f"Content-Length: {len(data)}", "", "")
    return "\r\n".join(lines).encode() + data


async def _read(reader: asyncio.StreamReader) -> bytes:
    """Reads one message, and returns its head."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    await reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r\n")[0] or 0))
    return head


@asynccontextmanager
async def stand_in() -> AsyncIterator[StandIn]:
    model, reply, writers = StandIn(), _framed("HTTP/1.1 200 OK", _BODY), set[asyncio.StreamWriter]()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.add(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while await _read(reader):
                await asyncio.sleep(model.delay)
                writer.write(reply)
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


async def post(url: str, body: object) -> bool:
    """Whether the answer was a 200. Each request has a connection of its own."""
    parts = urlsplit(url)
    try:
        reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
    except OSError:
        return False
    try:
        writer.write(_framed(f"POST {parts.path} HTTP/1.1", body, f"Host: {parts.netloc}"))
        return (await _read(reader)).startswith(b"http/1.1 200")
    except (OSError, asyncio.IncompleteReadError):
        return False
    finally:
        writer.close()
