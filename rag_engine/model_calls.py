"""A turn's calls to the model: the only waiting that a turn does, apart from the stores."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

from rag_engine.dialogue import storable
from rag_engine.errors import ModelError
from rag_engine.llm.chat import ChatModel, ChatRequest, Completion, Json, collect
from rag_engine.policy.reply import Question
from rag_engine.request import Sink
from rag_engine.stopwatch import MODEL, Stopwatch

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
        requests = [self._side_request(question, client_system) for question in questions]
        results = await self._together(requests, "a side question")
        return {questions[index].name: completion.text for index, completion in results.items()}

    async def candidates(self, conversations: Sequence[list[Json]]) -> dict[int, Completion]:
        """The replies that came, by index. It fails only if none did."""
        params = {name: value for name, value in self._params.items() if name != "stream_options"}
        return await self._together([ChatRequest(each, params) for each in conversations], "a candidate", needed=True)

    async def stream(self, messages: list[Json], sink: Sink) -> Completion:
        self.made += 1
        chunks = []
        with self._stopwatch.timing(MODEL):
            async with aclosing(self._model.stream(ChatRequest(messages, self._params))) as stream:
                async for chunk in stream:
                    chunks.append(chunk)
                    await sink(chunk)
        return self._received(collect(chunks))

    async def _together(self, requests: list[ChatRequest], what: str, needed: bool = False) -> dict[int, Completion]:
        if not requests:
            return {}
        self.made += len(requests)
        with self._stopwatch.timing(MODEL):
            results = await asyncio.gather(*map(self._model.complete, requests), return_exceptions=True)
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

    def _side_request(self, question: Question, client_system: str) -> ChatRequest:
        text = f"{client_system if question.with_system else ''}\n{question.system}".strip()
        system = [{"role": "system", "content": text}] if text else []
        params: Json = {"max_tokens": question.max_tokens, "temperature": 0}
        if "model" in self._params:
            params["model"] = self._params["model"]
        return ChatRequest([*system, {"role": "user", "content": question.text}], params)


async def pass_through(
    model: ChatModel, messages: list[Json], params: Json, stopwatch: Stopwatch, sink: Sink | None
) -> Completion:
    """The model's own answer to exactly these messages: no policy, no retrieval, nothing stored."""
    calls = ModelCalls(model, params, stopwatch)
    return await calls.stream(messages, sink) if sink else (await calls.candidates([messages]))[0]
