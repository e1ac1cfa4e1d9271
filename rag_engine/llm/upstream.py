"""A chat model on any OpenAI-compatible server."""

import asyncio
import math
import random
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import httpx2
import openai
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from pydantic_core import to_json

from rag_engine.errors import ModelError
from rag_engine.llm import upstream_replies
from rag_engine.llm.chat import TOKEN_LIMITS, ChatRequest, Chunk, Completion, Json, as_chunk, choices_of, text_of
from rag_engine.llm.reasoning import ReasoningSplitter, UntaggedReasoners
from rag_engine.llm.upstream_messages import portable
from rag_engine.settings import Settings
from rag_engine.size_limits import MAX_GATEWAY_BODY_BYTES

T = TypeVar("T")

OPENAI_URL = "https://api.openai.com/v1"
UNNAMED_MODEL = "default"
"""Sent to a server that lists no models: one that holds a single model ignores the name."""
CONNECT_SECONDS = 5.0
FIRST_BACKOFF_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 5.0
"""A server that asks for a longer wait than this is not tried again: somebody is waiting for the reply."""
MAX_ERROR_CHARS = 400
_TRANSIENT = (408, 409, 429)


class UpstreamModel:
    provider = "openai"
    """OpenTelemetry's name for the protocol."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._url = settings.openai_base_url or OPENAI_URL
        self._key = settings.openai_api_key.get_secret_value() if settings.openai_api_key else ""
        self._model = settings.chat_model
        self._route = cache(partial(_route_url, self._url))
        self._untagged_reasoners = UntaggedReasoners()
        self._refusing_max_tokens: set[str] = set()
        self._bound: tuple[asyncio.AbstractEventLoop, httpx2.AsyncClient] | None = None

    @property
    def name(self) -> str:
        return self._model or UNNAMED_MODEL

    async def prepare(self) -> None:
        """Without CHAT_MODEL, takes the server's only chat model."""
        if self._model is not None:
            return
        try:
            listed = await self.list_models()
        except ModelError as error:
            if error.upstream_status in (None, 401) or _is_transient(error):
                raise
            listed = []
        names = [model["id"] for model in listed if "embed" not in model["id"].lower()]
        if len(names) > 1 or not (names or self._settings.openai_base_url):
            among = f", such as {', '.join(names[:5])}" if names else ""
            raise ModelError(f"set CHAT_MODEL to one of the model server's models{among}"[:MAX_ERROR_CHARS])
        self._model = names[0] if names else UNNAMED_MODEL

    async def complete(self, request: ChatRequest) -> Completion:
        body = await self._body(request)
        body.pop("stream_options", None)

        async def ask() -> Completion:
            answer = await self._post("/chat/completions", body)
            completion = upstream_replies.read_completion(answer)
            self._note_style(body, upstream_replies.read_chunk(answer, "message").text)
            return completion

        return await self._under_an_accepted_limit(body, ask)

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        body = {**await self._body(request), "stream": True}

        # Once the caller has part of a reply, another attempt would repeat it. So only the start is retried.
        async def start() -> tuple[list[Chunk], AsyncGenerator[Chunk]]:
            chunks, opening = self._chunks(body), []
            async for chunk in chunks:
                opening.append(chunk)
                if upstream_replies.has_begun(chunk):
                    break
            return opening, chunks

        opening, rest = await self._under_an_accepted_limit(body, start)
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
            return upstream_replies.parse((await self._client.get(self._route("/models"))).raise_for_status().content)

        listed = (await self._retrying(ask)).get("data")
        models = listed if isinstance(listed, list) else []
        return [model for model in models if isinstance(model, dict) and isinstance(model.get("id"), str)]

    async def embeddings(self, body: Json) -> Json:
        """Passes a request to the server's embeddings route, and its answer back, unchanged."""
        return await self._retrying(lambda: self._post("/embeddings", body))

    async def aclose(self) -> None:
        bound, self._bound = self._bound, None
        if bound and bound[0] is asyncio.get_running_loop():
            await bound[1].aclose()

    @property
    def _client(self) -> httpx2.AsyncClient:
        # Pooled connections belong to the loop that opened them, and a script may call asyncio.run more than once.
        loop = asyncio.get_running_loop()
        if self._bound is None or self._bound[0] is not loop:
            self._bound = loop, _sdk_transport(self._url, self._key)
        return self._bound[1]

    async def _body(self, request: ChatRequest) -> Json:
        body = {name: value for name, value in request.params.items() if name not in (*TOKEN_LIMITS, "stream")}
        if not body.get("model"):
            await self.prepare()
            body["model"] = self.name
        accepted = "max_completion_tokens" if body["model"] in self._refusing_max_tokens else None
        for name in TOKEN_LIMITS:
            if request.params.get(name) is not None:
                body.setdefault(self._settings.model_max_tokens_field or accepted or name, request.params[name])
        body["messages"] = portable(request.messages)
        return body

    async def _post(self, path: str, body: Json) -> Json:
        response = await self._client.post(self._route(path), content=to_json(body), headers=_trace_headers())
        return upstream_replies.parse(response.raise_for_status().content)

    async def _chunks(self, body: Json) -> AsyncGenerator[Chunk]:
        """One attempt at a stream."""
        url = self._route("/chat/completions")
        async with self._client.stream("POST", url, content=to_json(body), headers=_trace_headers()) as response:
            if not response.is_success or "application/json" in response.headers.get("content-type", ""):
                await response.aread()
                yield as_chunk(
                    upstream_replies.read_completion(upstream_replies.parse(response.raise_for_status().content))
                )
                return
            splitter = ReasoningSplitter(untagged=body["model"] in self._untagged_reasoners)
            written, answered, finished = "", False, False
            # OpenAI's own SDK reads a stream whatever it is labelled, so some servers label it otherwise.
            response.headers["content-type"] = "text/event-stream"
            async for event in httpx2.EventSource(response, max_event_size=MAX_GATEWAY_BODY_BYTES):
                if (data := event.data.strip()) == upstream_replies.DONE:
                    finished = answered
                    break
                if data:
                    chunk = upstream_replies.read_chunk(upstream_replies.parse(data))
                    written += chunk.text
                    answered |= bool(choices_of(chunk.raw))
                    parts = [splitter.feed(chunk.text)]
                    if chunk.finish_reason:
                        finished = True
                        parts.append(splitter.flush())
                    yield upstream_replies.with_text(chunk, *parts)
        if not finished:
            raise ModelError("the model server's stream ended before the reply did")
        if any(rest := splitter.flush()):
            yield upstream_replies.with_text(Chunk(), rest)
        self._note_style(body, written)

    def _note_style(self, body: Json, written: str) -> None:
        self._untagged_reasoners.observe(body["model"], map(text_of, body["messages"]), written)

    async def _under_an_accepted_limit(self, body: Json, attempt: Callable[[], Awaitable[T]]) -> T:
        """OpenAI's reasoning models refuse `max_tokens`, which is the only name that some other servers read."""
        try:
            return await self._retrying(attempt)
        except ModelError as error:
            refused = (error.upstream_code, error.param) == ("unsupported_parameter", "max_tokens")
            if not refused or "max_tokens" not in body or self._settings.model_max_tokens_field:
                raise
        self._refusing_max_tokens.add(body["model"])
        body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        return await self._retrying(attempt)

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A reply that is garbled counts as a failure too."""
        failures = 0
        while True:
            try:
                async with asyncio.timeout(self._settings.model_timeout):
                    return await attempt()
            except Exception as error:
                failure = self._explain(error, "could not be reached")
                headers = error.response.headers if isinstance(error, httpx2.HTTPStatusError) else httpx2.Headers()
            backoff = min(FIRST_BACKOFF_SECONDS * 2**failures * random.uniform(0.75, 1), LONGEST_WAIT_SECONDS)
            wait = max(backoff, failure.retry_after or 0)
            failures += 1
            lasting = not _is_transient(failure) or headers.get("x-should-retry") == "false"
            if lasting or failures > self._settings.model_retries or wait > LONGEST_WAIT_SECONDS:
                raise failure
            await asyncio.sleep(wait)

    def _explain(self, error: Exception, broke: str) -> ModelError:
        server = f"the model server at {urlsplit(self._url).netloc.rpartition('@')[2]}"
        if isinstance(error, ModelError):
            failure = error
        elif isinstance(error, httpx2.HTTPStatusError) and (status := error.response.status_code) in (401, 403):
            # A refusal of the key often quotes part of it, and its code would blame the client's key.
            failure = ModelError(f"{server} answered {status}: check OPENAI_API_KEY", status)
        elif isinstance(error, httpx2.HTTPStatusError):
            status, body = error.response.status_code, _error_body(error.response)
            message = ": ".join(filter(None, [f"{server} answered {status}", upstream_replies.error_text(body)]))
            failure = upstream_replies.with_details(ModelError(message, status), body)
            failure.retry_after = _retry_after(error.response.headers)
        elif isinstance(error, TimeoutError):
            failure = ModelError(f"{server} timed out after {self._settings.model_timeout:g} s (MODEL_TIMEOUT)")
        else:
            failure = ModelError(f"{server} {broke} ({type(error).__name__})")
        shown = ModelError(self._without_secrets(str(failure)), failure.upstream_status)
        shown.retry_after = failure.retry_after
        shown.upstream_code, shown.upstream_type, shown.param = (
            text and self._settings.redact(text)[:MAX_ERROR_CHARS]
            for text in (failure.upstream_code, failure.upstream_type, failure.param)
        )
        return shown

    def _without_secrets(self, message: str) -> str:
        parts = urlsplit(self._url)
        for secret in filter(None, (self._key, unquote(parts.password or ""), parts.query)):
            message = message.replace(secret, "***")
        return message[:MAX_ERROR_CHARS]


def _sdk_transport(url: str, key: str) -> httpx2.AsyncClient:
    """The SDK's HTTP client and headers, without its way of building a request, which doubles the cost of a call."""
    client = openai.DefaultAsyncHttpxClient(timeout=openai.Timeout(None, connect=CONNECT_SECONDS))
    sdk = openai.AsyncOpenAI(base_url=url, api_key=key or "none", http_client=client)
    for name, value in {**sdk.auth_headers, **sdk.default_headers}.items():
        if isinstance(value, str) and not name.startswith("X-Stainless"):
            client.headers[name] = value
    return client


def _route_url(base_url: str, path: str) -> httpx2.URL:
    parts = urlsplit(base_url)
    return httpx2.URL(parts._replace(path=parts.path.rstrip("/") + path).geturl())


def _error_body(response: httpx2.Response) -> object:
    try:
        return response.json()
    except (ValueError, RecursionError):
        return response.text


def _trace_headers() -> dict[str, str]:
    """The trace's ids alone. The caller's baggage is not the model server's business."""
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers


def _is_transient(error: ModelError) -> bool:
    if (status := error.upstream_status) is None:
        return True
    return error.upstream_code != "insufficient_quota" and (status in _TRANSIENT or (status >= 500 and status != 501))


def _retry_after(headers: httpx2.Headers) -> float | None:
    """In seconds, from any of the three forms that OpenAI's SDK reads."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) * unit) < math.inf:
                return seconds
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers.get("retry-after", "")) - datetime.now(UTC)).total_seconds())
    return None
