"""Remembers a model's replies on disk by request, which is what lets a run resume."""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from rag_engine.errors import ModelError
from rag_engine.llm.backend import open_chat_model, prepare
from rag_engine.llm.chat import ChatModel, ChatRequest, Chunk, Completion, Json, as_chunk
from rag_engine.settings import Settings


class CachedModel:
    def __init__(self, model: ChatModel, folder: Path, server: str = "") -> None:
        """`server` keeps apart models that go by the same name."""
        self._model, self._folder, self._server = model, folder, server
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.calls = 0
        self.hits = 0
        self.failure: ModelError | None = None
        """The last one. The engine goes on without a failed candidate, and a measurement must not."""
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def name(self) -> str:
        return self._model.name

    async def complete(self, request: ChatRequest) -> Completion:
        asked = json.dumps([self._server, self.name, request.messages, request.params], sort_keys=True)
        key = hashlib.sha256(asked.encode()).hexdigest()
        path = self._folder / f"{key}.json"
        # Conversations that open alike wait for one reply.
        async with self._locks.setdefault(key, asyncio.Lock()):
            with suppress(OSError, ValueError, TypeError):  # Absent, or cut short by a kill: ask again.
                kept = _completion(json.loads(path.read_bytes()))
                self.hits += 1
                return kept
            try:
                reply = await self._model.complete(request)
            except ModelError as error:
                self.failure = error
                raise
            self.calls += 1
            fields: Json = {"text": reply.text, "finish_reason": reply.finish_reason, "usage": reply.usage}
            fields |= {"tool_calls": reply.tool_calls} if reply.tool_calls else {}
            path.write_text(json.dumps(fields), encoding="utf-8")
            return _completion(fields)

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        yield as_chunk(await self.complete(request))

    async def aclose(self) -> None:
        await self._model.aclose()


@asynccontextmanager
async def cached_model(settings: Settings, folder: Path) -> AsyncIterator[CachedModel]:
    """The configured model, ready to answer."""
    async with aclosing(open_chat_model(settings)) as backend:
        await prepare(backend)
        yield CachedModel(backend, folder, urlsplit(settings.openai_base_url or "").netloc.rpartition("@")[2])


def _completion(fields: Json) -> Completion:
    kept = Completion(**fields)
    return replace(kept, tool_calls=tuple(kept.tool_calls))
