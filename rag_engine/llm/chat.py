"""What the host needs of a chat model, in the shape of OpenAI's protocol."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, Protocol

Json = dict[str, Any]


@dataclass(frozen=True)
class ChatRequest:
    messages: list[Json]
    params: Json = field(default_factory=dict)
    """Every other field of the request (model, tools, temperature, unknown ones), passed on as it is."""


@dataclass(frozen=True)
class Completion:
    text: str
    """The reply without its reasoning."""
    reasoning: str = ""
    tool_calls: tuple[Json, ...] = ()
    finish_reason: str = "stop"
    usage: Json | None = None
    model: str = ""
    raw: Json | None = None
    """The server's whole answer, when there was one."""


@dataclass(frozen=True)
class Chunk:
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[Json, ...] = ()
    """Fragments, each with the `index` of its call."""
    finish_reason: str | None = None
    usage: Json | None = None
    model: str = ""
    raw: Json | None = None


class ChatModel(Protocol):
    """Both ways of asking raise `ModelError`, and nothing else, when there is no usable reply."""

    @property
    def name(self) -> str: ...

    async def complete(self, request: ChatRequest) -> Completion: ...

    def stream(self, request: ChatRequest) -> AsyncGenerator[Chunk]: ...

    async def aclose(self) -> None: ...
