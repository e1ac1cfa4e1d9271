"""A turn's calls to the model: the only waiting that a turn does, apart from the stores."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from http import HTTPStatus
from typing import Self, TypeVar

from rag_engine.errors import ModelError
from rag_engine.llm.chat import TOKEN_LIMITS, ChatRequest, Completion, Json, added_usage
from rag_engine.llm.choices import EveryChoice
from rag_engine.llm.deadline import Deadline, UntilDeadline
from rag_engine.policy.reply import Prompt, Question
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.pending_reply import PendingReply
from rag_engine.runtime.request import Sink, TurnRequest
from rag_engine.runtime.telemetry import in_call_span
from rag_engine.stopwatch import MODEL
from rag_engine.trace import ModelCall

MAX_CALLS = 8
USUAL_CALLS = 4
"""No further candidate is asked for beyond this, but the first always is."""
MAX_CANDIDATES = 3
GRACE_SECONDS = 1.0
"""How long a finished turn waits for calls that it no longer needs, so that their usage is counted."""
_TOOL_CHOICES = {"tools": "tool_choice", "functions": "function_call"}
_SHAPE_OF_THE_REPLY = frozenset(
    (
        *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format", "prediction"),
        *("n", "stop", "stream_options", "logprobs", "top_logprobs", "logit_bias", "modalities", "audio"),
        *("temperature", "top_p", *TOKEN_LIMITS),
    )
)
"""The client's fields that a side question leaves out. It keeps all others: `store`, reasoning effort, routing."""

T = TypeVar("T")


class ModelCalls:
    """Leaving it as a context stops whatever is still running."""

    def __init__(self, engine: Engine, request: TurnRequest, guarded: Callable[[Json], bool] | None = None) -> None:
        """`guarded` says whether a tool call has to be checked, where any has."""
        self.warnings: list[str] = []
        self._deadline = Deadline.of(engine.settings, request.received)
        self._model = engine.model
        self._params = request.params
        self._stopwatch = request.stopwatch
        self._guarded = guarded
        self._calls: list[tuple[str, PendingReply]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.stop(grace=0)

    @property
    def made(self) -> int:
        return len(self._calls)

    @property
    def record(self) -> tuple[ModelCall, ...]:
        return tuple(_recorded(purpose, reply) for purpose, reply in self._calls)

    @property
    def usage(self) -> Json | None:
        usages = [call.usage for call in self.record if call.usage]
        return added_usage(usages) if usages else None

    def reply(
        self, prompt: Prompt, messages: list[Json], streamed: bool, judged: bool = False, again: bool = False
    ) -> PendingReply:
        """Begins a reply with the client's own fields. A judged one has no further choices, which would go unjudged.

        One that is asked `again` after a vetoed call is not made to call a tool.
        """
        unwanted = {*(() if streamed else ("stream_options",)), *(("n",) if judged else ())}
        unwanted |= set(_TOOL_CHOICES.values()) if again else set()
        # Some servers ignore `tool_choice`, and others refuse earlier calls to tools that are not offered.
        if not (prompt.calls_tools or any(each.get("role") in ("tool", "function") for each in messages)):
            unwanted |= {*_TOOL_CHOICES, *_TOOL_CHOICES.values(), "parallel_tool_calls"}
        params = {name: value for name, value in self._params.items() if name not in unwanted}
        if not prompt.calls_tools:
            params |= {choice: "none" for offer, choice in _TOOL_CHOICES.items() if params.get(offer)}
        return self._begin(prompt.label, ChatRequest(messages, params), streamed, self._deadline)

    def ask(self, question: Question, messages: list[Json]) -> PendingReply:
        params = {name: value for name, value in self._params.items() if name not in _SHAPE_OF_THE_REPLY}
        # A client that allows its model long thoughts allows them here too.
        limit = next((name for name in TOKEN_LIMITS if isinstance(self._params.get(name), int)), "max_tokens")
        thinks = any("reasoning" in name or "thinking" in name for name in params)
        if not thinks:
            params[limit] = question.max_tokens
        elif isinstance(self._params.get(limit), int):
            params[limit] = max(question.max_tokens, self._params[limit])
        if question.model:
            params["model"] = question.model
        return self._begin_aside(question, ChatRequest(messages, {**params, "temperature": 0}))

    async def answer(self, question: Question, asked: PendingReply) -> str | None:
        """None if it failed, was cut off or is empty, which counts for nothing."""
        try:
            whole = not question.prompt
            completion = await (
                self._whatever_the_temperature(question, asked) if whole else self.waiting(asked.opening())
            )
        except ModelError as error:
            self.warnings.append(f"the side question {question.name} failed: {error}")
            return None
        if _is_empty(completion):
            self.warnings.append(f"the side question {question.name} got an empty reply")
            return None
        if whole and question.required and completion.finish_reason in ("length", "content_filter"):
            self.warnings.append(f"the side question {question.name} was cut off")
            return None
        return completion.text

    async def read(self, replies: Sequence[PendingReply], whole: bool, needed: bool) -> dict[int, Completion]:
        """The replies that came, by index. If they are `needed`, it fails when none did.

        An empty one counts only where there is nothing else to send.
        """
        came: dict[int, Completion] = {}
        for index, reply in enumerate(replies):
            try:
                came[index] = await self.waiting(reply.whole() if whole else reply.opening())
            except ModelError as error:
                if needed and not came and reply is replies[-1]:
                    raise
                self.warnings.append(f"a candidate failed: {error}")
        said = {index: each for index, each in came.items() if not _is_empty(each)}
        return said or (came if needed else {})

    def explain_if_empty(self, reply: Completion) -> None:
        if _is_empty(reply):
            cause = "; it may need a higher max_tokens" if reply.finish_reason == "length" else ""
            self.warnings.append(f"the model gave {'reasoning but no' if reply.reasoning else 'an empty'} reply{cause}")

    async def waiting(self, result: Awaitable[T]) -> T:
        with self._stopwatch.timing(MODEL):
            return await result

    async def stop(self, grace: float = GRACE_SECONDS) -> None:
        tasks = [reply.task for _, reply in self._calls]
        if grace and not all(task.done() for task in tasks):
            await self.waiting(asyncio.wait(tasks, timeout=grace))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _begin_aside(self, question: Question, request: ChatRequest) -> PendingReply:
        """A side question must not use up the reply's time."""
        return self._begin(question.name, request, streamed=False, deadline=self._deadline.halfway())

    def _begin(self, purpose: str, request: ChatRequest, streamed: bool, deadline: Deadline) -> PendingReply:
        wanted = request.params.get("n")
        model = self._model
        if isinstance(wanted, int) and wanted > 1:
            model = EveryChoice(model, wanted, self._guarded)
        begin = partial(PendingReply, UntilDeadline(model, deadline), request, streamed)
        self._calls.append((purpose, in_call_span(self._model, purpose, request, begin)))
        return self._calls[-1][1]

    async def _whatever_the_temperature(self, question: Question, asked: PendingReply) -> Completion:
        """Some reasoning models refuse any temperature but their own."""
        try:
            return await self.waiting(asked.whole())
        except ModelError as error:
            if error.upstream_status != HTTPStatus.BAD_REQUEST:
                raise
        params = {name: value for name, value in asked.request.params.items() if name != "temperature"}
        again = self._begin_aside(question, ChatRequest(asked.request.messages, params))
        return await self.waiting(again.whole())


async def pass_through(engine: Engine, request: TurnRequest, messages: list[Json], sink: Sink | None) -> Completion:
    """The model's own answer to exactly these messages: no policy, no retrieval, nothing stored."""
    async with ModelCalls(engine, request) as calls:
        reply = calls.reply(Prompt(), messages, streamed=sink is not None)
        with request.stopwatch.timing(MODEL):
            if sink:
                async for chunk in reply.chunks():
                    await sink(chunk)
            return await reply.whole()


def _recorded(purpose: str, reply: PendingReply) -> ModelCall:
    if completion := reply.finished:
        return ModelCall(
            purpose=purpose, model=completion.model, ended=completion.finish_reason, usage=completion.usage
        )
    return ModelCall(purpose=purpose, ended="cancelled" if reply.task.cancelled() else "failed")


def _is_empty(reply: Completion) -> bool:
    return not (reply.text.strip() or reply.tool_calls or reply.finish_reason == "function_call")
