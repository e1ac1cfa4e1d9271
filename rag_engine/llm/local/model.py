"""A chat model that runs in this process, on CTranslate2."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing, suppress
from typing import Literal

import ctranslate2
from pydantic import BaseModel, Field, ValidationError

from rag_engine.errors import ModelError, describe
from rag_engine.llm.chat import ChatRequest, Chunk, Completion, Json, collect
from rag_engine.llm.local.batching import Batcher, Job, Sampling
from rag_engine.llm.local.chat_format import ChatFormat
from rag_engine.llm.local.weights import converted_model
from rag_engine.llm.reasoning import ReasoningSplitter
from rag_engine.llm.status import ModelStatus
from rag_engine.llm.upstream_replies import with_text
from rag_engine.settings import Settings

MAX_WINDOW = 4096
"""Attention over a prompt takes memory by the square of its length: 2 GB at this size for the default model."""
MAX_THREADS = 8
GREEDY_BELOW = 0.01


class GenerationOptions(BaseModel):
    """The fields of a request that a local model acts on."""

    max_tokens: int | None = Field(default=None, gt=0)
    max_completion_tokens: int | None = Field(default=None, gt=0)
    temperature: float = Field(default=0.0, ge=0, le=2)
    top_p: float = Field(default=1.0, ge=0, le=1)
    stop: str | list[str] = []
    tool_choice: Literal["auto", "none"] = "auto"

    @property
    def sampling(self) -> Sampling:
        return (
            Sampling(self.temperature, self.top_p) if min(self.temperature, self.top_p) >= GREEDY_BELOW else Sampling()
        )

    @property
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop))


class LocalModel:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._status = ModelStatus(name=self.name, state="idle")
        self._lock = threading.Lock()
        self._loading: Future[tuple[ChatFormat, Batcher]] | None = None

    @property
    def name(self) -> str:
        return self._settings.local_model

    def status(self) -> ModelStatus:
        return self._status

    async def prepare(self) -> None:
        await self._loaded()

    async def complete(self, request: ChatRequest) -> Completion:
        async with aclosing(self.stream(request)) as chunks:
            return collect([chunk async for chunk in chunks])

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        options = _options(request.params)
        chat_format, batcher = await self._loaded()
        window = min(chat_format.window, MAX_WINDOW)
        limit = min(options.max_completion_tokens or options.max_tokens or self._settings.local_max_tokens, window // 2)
        try:
            prompt = await asyncio.to_thread(chat_format.prompt, request.messages, window - limit)
        except Exception as error:
            raise ModelError(f"the local model's chat template refused the messages: {error}", 400) from error

        token_ids: list[int] = []
        splitter, sent, text, stopped = ReasoningSplitter(), 0, "", False
        async with aclosing(_generate(batcher, prompt, limit, options.sampling)) as tokens:
            async for token_id in tokens:
                token_ids.append(token_id)
                text, stopped = _up_to_stop(chat_format.text(token_ids), options.stops)
                if stopped:
                    break
                if (settled := _settled(text, options.stops)) > sent:
                    yield with_text(Chunk(model=self.name), splitter.feed(text[sent:settled]))
                    sent = settled
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(token_ids)}
        last = Chunk(
            finish_reason="length" if len(token_ids) >= limit and not stopped else "stop",
            usage={**usage, "total_tokens": sum(usage.values())},
            model=self.name,
        )
        yield with_text(last, splitter.feed(text[sent:]), splitter.flush())

    async def aclose(self) -> None:
        with self._lock:
            loading, self._loading = self._loading, None
        if loading and loading.done() and not loading.exception():
            await asyncio.to_thread(loading.result()[1].stop, ModelError("the local model was shut down"))
            self._status = ModelStatus(name=self.name, state="idle")

    async def _loaded(self) -> tuple[ChatFormat, Batcher]:
        with self._lock:
            if self._loading is None or (self._loading.done() and self._loading.exception()):
                self._loading = Future()
                # Marked as running, so that one caller's cancellation leaves the load to the others.
                self._loading.set_running_or_notify_cancel()
                self._status = ModelStatus(name=self.name, state="preparing")
                # A daemon, so that Ctrl-C need not wait for a download.
                threading.Thread(target=self._load, args=(self._loading,), name="model-loader", daemon=True).start()
            loading = self._loading
        return await asyncio.wrap_future(loading)

    def _load(self, loading: Future[tuple[ChatFormat, Batcher]]) -> None:
        try:
            folder = converted_model(self.name, self._settings.rag_cache_dir, self._report)
            self._status = ModelStatus(name=self.name, state="preparing", detail="Loading the weights")
            generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=_threads())
            parts = ChatFormat(folder), Batcher(generator)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            self._status = ModelStatus(
                name=self.name, state="failed", detail=f"LOCAL_MODEL {self.name} could not be loaded: {cause}"
            )
            loading.set_exception(ModelError(self._status.detail))
        else:
            self._status = ModelStatus(name=self.name)
            loading.set_result(parts)

    def _report(self, status: ModelStatus) -> None:
        self._status = status


def _options(params: Json) -> GenerationOptions:
    try:
        return GenerationOptions.model_validate({name: value for name, value in params.items() if value is not None})
    except ValidationError as error:
        raise ModelError(f"the local model cannot take this request: {describe(error)}", 400) from None


async def _generate(batcher: Batcher, prompt: list[str], limit: int, sampling: Sampling) -> AsyncGenerator[int]:
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[int | Exception | None] = asyncio.Queue()

    def deliver(item: int | Exception | None) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody is listening.
            loop.call_soon_threadsafe(queue.put_nowait, item)

    job = Job(prompt, limit, sampling, deliver)
    batcher.submit(job)
    try:
        while (item := await queue.get()) is not None:
            if isinstance(item, Exception):
                raise item if isinstance(item, ModelError) else ModelError(f"the local model failed: {item}")
            yield item
    finally:
        job.over = True


def _up_to_stop(text: str, stops: list[str]) -> tuple[str, bool]:
    found = [text.index(stop) for stop in stops if stop in text]
    return text[: min(found, default=None)], bool(found)


def _settled(text: str, stops: list[str]) -> int:
    """How much of the text can be sent: its end may be half a character, or the start of a stop sequence."""
    return len(text.rstrip("\ufffd")) - max(map(len, stops), default=1) + 1


def _threads() -> int:
    """Zero leaves the choice to OMP_NUM_THREADS."""
    if os.environ.get("OMP_NUM_THREADS"):
        return 0
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)
