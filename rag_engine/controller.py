"""The Python API: a governed turn around your own model function and retriever, with no server."""

import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, Self, TypedDict, TypeVar, Unpack

from anyio import from_thread, to_thread
from anyio.lowlevel import EventLoopToken, current_token
from pydantic import ValidationError

from rag_engine.errors import BadInput, ModelError, describe
from rag_engine.llm.chat import ChatRequest, Chunk, Completion, Json, as_chunk
from rag_engine.llm.reasoning import split_reasoning
from rag_engine.loading.flags import PluginSwitch
from rag_engine.loading.policies import Classes
from rag_engine.memory.context import Context, Query
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import PersonaDefinition, Rule, Sliders
from rag_engine.rag_router import run_turn
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import TurnRequest, TurnResult
from rag_engine.settings import load_settings
from rag_engine.storage.scoping import checked_id, scope_of
from rag_engine.textfiles import storable

T = TypeVar("T")

_turn_loop: ContextVar[EventLoopToken] = ContextVar("turn_loop")
"""Retrieval runs in a thread of its own, which needs this to await an async retriever."""

ModelFunction = Callable[[list[Json]], str | Awaitable[str]]
"""Takes messages in OpenAI's shape. A plain function runs in a worker thread, and may be called several at once."""
RetrieverFunction = Callable[[Query], Iterable[str | Fact] | Awaitable[Iterable[str | Fact]]]
Conversation = str | Sequence[Mapping[str, Any]]


class ReplyOptions(TypedDict, total=False):
    user_id: str
    persona_id: str
    thread_id: str
    regenerate: bool
    fiction: bool
    tools: Sequence[Json]
    """In OpenAI's shape, for the service's own model. Its calls are in `result.completion.tool_calls`."""


class Controller:
    """Close it when done, or use it as a context manager."""

    def __init__(
        self,
        model: ModelFunction | None = None,
        retriever: RetrieverFunction | None = None,
        *,
        plugins: Mapping[str, PluginSwitch] | None = None,
        classes: Classes | None = None,
        **settings: Any,
    ) -> None:
        """With no model or retriever, the service's own are used. `settings` outrank the environment.

        Unless either says otherwise, the mode is `enforce` and the data folder is a temporary one.
        """
        given = load_settings(**settings).model_fields_set
        with ExitStack() as opened:
            if "policy_mode" not in given:
                settings["policy_mode"] = "enforce"
            if "rag_data_dir" not in given:
                settings["rag_data_dir"] = opened.enter_context(TemporaryDirectory(prefix="rag-engine-"))
            engine = Engine(
                load_settings(**settings),
                model=_FunctionModel(model) if model else None,
                retriever=_FunctionRetriever(retriever) if retriever else None,
                plugins=plugins,
                classes=classes,
            )
            self.engine = opened.enter_context(engine)
            self._opened = opened.pop_all()
        self._portal: from_thread.BlockingPortal | None = None
        self._starting = threading.Lock()

    def reply(self, conversation: Conversation, **options: Unpack[ReplyOptions]) -> TurnResult:
        """Answers one message in a thread that is kept for you, or the last of a list of messages that you keep."""
        with self._starting:
            if self._portal is None:
                # A loop of its own, so that this works from any thread, and inside a running loop too.
                self._portal = self._opened.enter_context(from_thread.start_blocking_portal())
                self._opened.callback(self._portal.call, self.engine.model.aclose)
        return self._portal.call(partial(self.areply, conversation, **options))

    async def areply(self, conversation: Conversation, **options: Unpack[ReplyOptions]) -> TurnResult:
        _turn_loop.set(current_token())
        return await run_turn(self.engine, await to_thread.run_sync(self._request, conversation, options))

    def define_persona(
        self,
        persona_id: str,
        sliders: Sliders,
        *,
        user_id: str = "",
        name: str = "",
        role_overlay: str | None = None,
        instructions: str = "",
        rules: Sequence[Rule | Mapping[str, Any]] = (),
    ) -> PersonaDefinition:
        """With no user, the persona serves every conversation that has none."""
        scope = scope_of(self.engine.stores, user_id, persona_id)
        fields = {"name": name, "sliders": sliders, "role_overlay": role_overlay, "instructions": instructions}
        try:
            definition = PersonaDefinition.model_validate({**dict(scope), **fields, "rules": rules})
        except ValidationError as error:
            raise BadInput(describe(error)) from None
        return self.engine.personas.save(definition)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.engine.model.aclose()
        await to_thread.run_sync(self.close)

    def _request(self, conversation: Conversation, options: ReplyOptions) -> TurnRequest:
        if unknown := sorted(options.keys() - ReplyOptions.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        if not (conversation.strip() if isinstance(conversation, str) else conversation):
            raise BadInput("the conversation is empty")
        user_id, thread_id = options.get("user_id"), checked_id("thread_id", options.get("thread_id"))
        scope = scope_of(self.engine.stores, user_id, options.get("persona_id"), thread_id)
        request = partial(
            TurnRequest,
            thread_id=thread_id,
            anonymous=not scope.user_id,
            fiction=options.get("fiction", False),
            params={"tools": list(tools)} if (tools := options.get("tools")) else {},
        )
        if isinstance(conversation, str):
            return request(scope, message=conversation, regenerate=options.get("regenerate", False))
        return request(scope, messages=[dict(message) for message in conversation])


@dataclass(frozen=True)
class _FunctionModel:
    function: ModelFunction

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", "function"))

    async def complete(self, request: ChatRequest) -> Completion:
        try:
            answer = await to_thread.run_sync(self.function, request.messages)
            written = await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            raise ModelError(f"the model function raised {type(error).__name__}: {error}") from error
        if not isinstance(written, str) or not written.strip():
            raise ModelError(f"the model function must return the reply's text, not {written!r:.60}")
        text, reasoning = split_reasoning(written)
        return Completion(text, reasoning, model=self.name)

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        yield as_chunk(await self.complete(request))

    async def aclose(self) -> None:
        """The function is its owner's to close."""


@dataclass(frozen=True)
class _FunctionRetriever:
    function: RetrieverFunction

    def retrieve(self, query: Query) -> Context:
        answer = self.function(query)
        found = from_thread.run(_awaited, answer, token=_turn_loop.get()) if inspect.isawaitable(answer) else answer
        passages = [found] if isinstance(found, str) else found
        facts = [
            each if isinstance(each, Fact) else Fact(id=str(n), text=storable(each)) for n, each in enumerate(passages)
        ]
        return Context(facts=tuple(facts))


async def _awaited(result: Awaitable[T]) -> T:
    return await result
