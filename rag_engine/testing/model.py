"""A chat model that says what a test tells it to."""

import inspect
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace

from rag_engine.llm.chat import ChatRequest, Chunk, Completion, as_chunk
from rag_engine.llm.reasoning import split_reasoning

Answer = str | Completion | Exception
Reply = Answer | Callable[[ChatRequest], Answer | Awaitable[Answer]]


class ScriptedModel:
    """Gives its replies in order and repeats the last. An exception is raised; a function is given the request."""

    name = "scripted"

    def __init__(self, *replies: Reply) -> None:
        self.requests: list[ChatRequest] = []
        self.script(*replies)

    def script(self, *replies: Reply) -> None:
        """Replaces the replies that are still to come."""
        self._replies = list(replies or ["A scripted reply."])

    async def complete(self, request: ChatRequest) -> Completion:
        self.requests.append(request)
        reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        given = reply(request) if callable(reply) else reply
        answer = await given if inspect.isawaitable(given) else given
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, Completion):
            return answer
        text, reasoning = split_reasoning(answer)
        return Completion(text, reasoning, model=self.name)

    async def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]:
        """A word at a time."""
        whole = as_chunk(await self.complete(request))
        if whole.reasoning:
            yield Chunk(reasoning=whole.reasoning, model=whole.model)
        for word in re.findall(r"\s*\S+|\s+", whole.text):
            yield Chunk(word, model=whole.model)
        yield replace(whole, text="", reasoning="")

    async def aclose(self) -> None:
        """There is nothing to release."""
