"""A chat model on any OpenAI-compatible server."""

import asyncio
import random
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import openai

from rag_engine.errors import ModelError
from rag_engine.llm import wire
from rag_engine.llm.chat import ChatRequest, Chunk, Completion, Json, as_chunk, collect, text_of
from rag_engine.llm.reasoning import ReasoningSplitter, lone_closing_tag
from rag_engine.settings import Settings

T = TypeVar("T")

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_MODEL = "gpt-4o-mini"
UNNAMED_MODEL = "default"
"""Sent to a server that lists no models: one that holds a single model ignores the name."""
CONNECT_SECONDS = 5.0
FIRST_BACKOFF_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 5.0
"""A server that asks for a longer wait than this is not tried again: somebody is waiting for the reply."""
MAX_ERROR_CHARS = 400
_TRANSIENT = (408, 409, 429)
_TOKEN_LIMITS = ("max_completion_tokens", "max_tokens")


class UpstreamModel:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._url = settings.openai_base_url or OPENAI_URL
        self._key = settings.openai_api_key.get_secret_value() if settings.openai_api_key else ""
        self._model = settings.chat_model or (None if settings.openai_base_url else OPENAI_MODEL)
        self._untagged_reasoners: set[str] = set()
        self._bound: tuple[asyncio.AbstractEventLoop, openai.AsyncOpenAI] | None = None

    @property
    def name(self) -> str:
        return self._model or UNNAMED_MODEL

    async def prepare(self) -> None:
        """Without CHAT_MODEL, takes the first chat model that the server lists."""
        if self._model is None:
            try:
                listed = await self.list_models()
            except ModelError as error:
                if error.upstream_status is None or _is_transient(error.upstream_status):
                    raise
                listed = []
            self._model = next((model["id"] for model in listed if "embed" not in model["id"].lower()), UNNAMED_MODEL)

    async def complete(self, request: ChatRequest) -> Completion:
        body = await self._body(request)
        body.pop("stream_options", None)

        async def ask() -> Completion:
            answer = await self._post("/chat/completions", body)
            completion = wire.require_reply(wire.read_completion(answer))
            self._note_style(body["model"], text_of(answer["choices"][0].get("message") or {}))
            return completion

        return await self._retrying(ask)

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        body = {**await self._body(request), "stream": True}

        # Once the caller has part of a reply, another attempt would repeat it. So only the start is retried.
        async def start() -> tuple[list[Chunk], AsyncGenerator[Chunk]]:
            chunks, opening = self._chunks(body), []
            async for chunk in chunks:
                opening.append(chunk)
                if chunk.text.strip() or chunk.reasoning or chunk.tool_calls:
                    break
            return opening, chunks

        opening, rest = await self._retrying(start)
        async with aclosing(rest):
            for chunk in opening:
                yield chunk
            try:
                while True:
                    # The client's own timeout is reset by keep-alive comments, which are not progress.
                    async with asyncio.timeout(self._settings.model_timeout):
                        following = await anext(rest, None)
                    if following is None:
                        return
                    yield following
            except Exception as error:
                raise self._explain(error, "stopped in the middle of its reply") from None

    async def list_models(self) -> list[Json]:
        async def ask() -> Json:
            return wire.parse(await self._client.get("/models", cast_to=bytes))

        listed = (await self._retrying(ask)).get("data")
        models = listed if isinstance(listed, list) else []
        return [model for model in models if isinstance(model, dict) and isinstance(model.get("id"), str)]

    async def embeddings(self, body: Json) -> Json:
        """Passes a request to the server's embeddings route, and its answer back, unchanged."""
        return await self._retrying(lambda: self._post("/embeddings", body))

    async def aclose(self) -> None:
        bound, self._bound = self._bound, None
        if bound and bound[0] is asyncio.get_running_loop():
            await bound[1].close()

    @property
    def _client(self) -> openai.AsyncOpenAI:
        # Pooled connections belong to the loop that opened them, and a script may call asyncio.run more than once.
        loop = asyncio.get_running_loop()
        if self._bound is None or self._bound[0] is not loop:
            timeout = openai.Timeout(None, connect=CONNECT_SECONDS)
            client = openai.AsyncOpenAI(base_url=self._url, api_key=self._key or "none", timeout=timeout, max_retries=0)
            self._bound = loop, client
        return self._bound[1]

    async def _body(self, request: ChatRequest) -> Json:
        body = {name: value for name, value in request.params.items() if name not in (*_TOKEN_LIMITS, "stream")}
        for name in _TOKEN_LIMITS:
            if request.params.get(name) is not None:
                body.setdefault(self._settings.model_max_tokens_field, request.params[name])
        if not body.get("model"):
            await self.prepare()
            body["model"] = self.name
        body["messages"] = [
            {**message, "role": "system"} if message.get("role") == "developer" else message
            for message in request.messages
        ]
        return body

    async def _post(self, path: str, body: Json) -> Json:
        return wire.parse(await self._client.post(path, body=body, cast_to=bytes))

    async def _chunks(self, body: Json) -> AsyncGenerator[Chunk]:
        """One attempt at a stream."""
        create = self._client.chat.completions.with_streaming_response.create
        async with create(model=body["model"], messages=[], stream=True, extra_body=body) as response:
            if "application/json" in response.headers.get("content-type", ""):
                yield as_chunk(wire.require_reply(wire.read_completion(wire.parse(await response.read()))))
                return
            splitter = ReasoningSplitter(untagged=body["model"] in self._untagged_reasoners)
            seen: list[Chunk] = []
            written, finished = "", False
            async with aclosing(wire.events(response.iter_bytes())) as events:
                async for event in events:
                    if event == wire.DONE:
                        finished = True
                        break
                    chunk = wire.read_chunk(wire.parse(event))
                    written += chunk.text
                    parts = [splitter.feed(chunk.text)]
                    if chunk.finish_reason:
                        finished = True
                        parts.append(splitter.flush())
                    seen.append(wire.with_text(chunk, *parts))
                    yield seen[-1]
        if not finished:
            raise ModelError("the model server's stream ended before the reply did")
        if any(rest := splitter.flush()):
            seen.append(wire.with_text(Chunk(), rest))
            yield seen[-1]
        self._note_style(body["model"], written)
        wire.require_reply(collect(seen))

    def _note_style(self, model: str, written: str) -> None:
        if lone_closing_tag(written):
            self._untagged_reasoners.add(model)
        else:
            self._untagged_reasoners.discard(model)

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """The SDK's retries would miss a reply that is empty or garbled, and would wait a minute if asked to."""
        failures = 0
        while True:
            try:
                async with asyncio.timeout(self._settings.model_timeout):
                    return await attempt()
            except Exception as error:
                failure = self._explain(error, "could not be reached")
                backoff = min(FIRST_BACKOFF_SECONDS * 2**failures * random.uniform(0.75, 1), LONGEST_WAIT_SECONDS)
                wait = max(backoff, _retry_after(error))
            failures += 1
            lasting = failure.upstream_status is not None and not _is_transient(failure.upstream_status)
            if lasting or failures > self._settings.model_retries or wait > LONGEST_WAIT_SECONDS:
                raise failure
            await asyncio.sleep(wait)

    def _explain(self, error: Exception, broke: str) -> ModelError:
        parts = urlsplit(self._url)
        server = f"the model server at {parts.netloc.rpartition('@')[2]}"
        status = None
        if isinstance(error, ModelError):
            message, status = str(error), error.upstream_status
        elif isinstance(error, openai.APIStatusError):
            status = error.status_code
            # A refusal of the key often quotes part of it.
            cause = "check OPENAI_API_KEY" if status in (401, 403) else wire.error_text(error.body)
            message = f"{server} answered {status}" + (f": {cause}" if cause else "")
        elif isinstance(error, TimeoutError):
            message = f"{server} timed out after {self._settings.model_timeout:g} s (MODEL_TIMEOUT)"
        else:
            message = f"{server} {broke} ({type(error.__cause__ or error).__name__})"
        for secret in filter(None, (self._key, unquote(parts.password or ""), parts.query)):
            message = message.replace(secret, "***")
        return ModelError(message[:MAX_ERROR_CHARS], status)


def _is_transient(status: int) -> bool:
    return status in _TRANSIENT or (status >= 500 and status != 501)


def _retry_after(error: Exception) -> float:
    if isinstance(error, openai.APIStatusError):
        with suppress(ValueError):
            return float(error.response.headers.get("retry-after", 0))
    return 0.0
