"""A turn's calls to the model: the only waiting that a turn does, apart from the stores."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import aclosing
from dataclasses import replace
from http import HTTPStatus

from rag_engine.errors import ModelError
from rag_engine.llm.chat import ChatModel, ChatRequest, Completion, Json, collect
from rag_engine.policy.reply import Question
from rag_engine.runtime.request import Sink
from rag_engine.stopwatch import MODEL, Stopwatch
from rag_engine.textfiles import storable

MAX_CALLS = 4
MAX_CANDIDATES = 3
_TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")


class ModelCalls:
    def __init__(self, model: ChatModel, params: Json, stopwatch: Stopwatch) -> None:
        self.made = 0
        self.warnings: list[str] = []
        self._model = model
        self._params = params
        self._stopwatch = stopwatch
        self._usages: list[Json] = []

    @property
    def left(self) -> int:
        return MAX_CALLS - self.made

    @property
    def offers_tools(self) -> bool:
        return bool(self._params.get("tools") or self._params.get("functions"))

    @property
    def structured(self) -> bool:
        """The caller will parse the reply, so no text of ours may enter it."""
        wanted = self._params.get("response_format")
        return isinstance(wanted, dict) and wanted.get("type") != "text"

    @property
    def usage(self) -> Json | None:
        if len(self._usages) < 2:
            return next(iter(self._usages), None)
        return {name: sum(usage.get(name) or 0 for usage in self._usages) for name in _TOKEN_COUNTS}

    async def ask(self, questions: Sequence[Question], client_system: str) -> dict[str, str]:
        """The answers by name. One call is always kept for the reply."""
        questions = questions[: self.left - 1]
        results = await self._together([self._ask(each, client_system) for each in questions], "a side question")
        return {questions[index].name: completion.text for index, completion in results.items()}

    async def candidates(self, conversations: Sequence[list[Json]], judged: bool = False) -> dict[int, Completion]:
        """The replies that came, by index. It fails only if none did."""
        unwanted = ("stream_options", "n") if judged else ("stream_options",)  # Further choices would go unjudged.
        params = {name: value for name, value in self._params.items() if name not in unwanted}
        calls = [self._model.complete(ChatRequest(messages, params)) for messages in conversations]
        return await self._together(calls, "a candidate", needed=True)

    async def stream(self, messages: list[Json], sink: Sink) -> Completion:
        self.made += 1
        chunks = []
        with self._stopwatch.timing(MODEL):
            async with aclosing(self._model.stream(ChatRequest(messages, self._params))) as stream:
                async for chunk in stream:
                    chunks.append(chunk)
                    await sink(chunk)
        return self._received(collect(chunks))

    async def _together(
        self, calls: Sequence[Awaitable[Completion]], what: str, needed: bool = False
    ) -> dict[int, Completion]:
        if not calls:
            return {}
        self.made += len(calls)
        with self._stopwatch.timing(MODEL):
            results = await asyncio.gather(*calls, return_exceptions=True)
        completions = {n: self._received(each) for n, each in enumerate(results) if isinstance(each, Completion)}
        for failure in (each for each in results if isinstance(each, BaseException)):
            if not isinstance(failure, ModelError) or (needed and not completions):
                raise failure
            self.warnings.append(f"{what} failed: {failure}")
        return completions

    def _received(self, completion: Completion) -> Completion:
        if completion.usage:
            self._usages.append(completion.usage)
        return replace(completion, text=storable(completion.text), reasoning=storable(completion.reasoning))

    async def _ask(self, question: Question, client_system: str) -> Completion:
        text = f"{client_system if question.with_system else ''}\n{question.system}".strip()
        system = [{"role": "system", "content": text}] if text else []
        messages = [*system, {"role": "user", "content": question.text}]
        params: Json = {"max_tokens": question.max_tokens}
        if "model" in self._params:
            params["model"] = self._params["model"]
        try:
            return await self._model.complete(ChatRequest(messages, {**params, "temperature": 0}))
        except ModelError as error:
            if error.upstream_status != HTTPStatus.BAD_REQUEST:
                raise
        # Some reasoning models refuse any temperature but their own.
        return await self._model.complete(ChatRequest(messages, params))


async def pass_through(
    model: ChatModel, messages: list[Json], params: Json, stopwatch: Stopwatch, sink: Sink | None
) -> Completion:
    """The model's own answer to exactly these messages: no policy, no retrieval, nothing stored."""
    calls = ModelCalls(model, params, stopwatch)
    return await calls.stream(messages, sink) if sink else (await calls.candidates([messages]))[0]
