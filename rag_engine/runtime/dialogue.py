"""Reads a conversation in OpenAI's shape once, and keeps the original to forward."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from rag_engine.errors import BadInput, TooLarge
from rag_engine.limits import MAX_HISTORY_MESSAGES, MAX_MESSAGE_CHARS
from rag_engine.llm.chat import Json, text_of
from rag_engine.llm.reasoning import split_reasoning
from rag_engine.policy.schemas import JsonObject, Message
from rag_engine.textfiles import storable

SYSTEM_ROLES = ("system", "developer")
HISTORY_WINDOW = 48
"""How many earlier messages the policy sees, so that a turn's cost does not grow with the conversation."""

Exchange = tuple[str, str]
"""A user's message and the final answer to it."""


@dataclass(frozen=True)
class Dialogue:
    raw: list[Json]
    at: int
    """Where the last user message is in `raw`."""
    message: str
    history: tuple[Message, ...]
    positions: tuple[int, ...]
    """Where each message of `history` is in `raw`."""

    @classmethod
    def of(cls, raw: list[Json]) -> "Dialogue":
        if len(raw) > MAX_HISTORY_MESSAGES:
            raise TooLarge(f"messages: {len(raw)} is more than the limit of {MAX_HISTORY_MESSAGES}")
        at = next((n for n in reversed(range(len(raw))) if raw[n].get("role") == "user"), None)
        if at is None:
            raise BadInput("messages: there is no user message")
        message = _read(raw[at])
        if len(message) > MAX_MESSAGE_CHARS:
            raise TooLarge(f"message: {len(message)} characters is more than the limit of {MAX_MESSAGE_CHARS}")
        spoken = sorted(islice((n for n in reversed(range(at)) if _is_spoken(raw[n])), HISTORY_WINDOW))
        history = tuple(Message(role=raw[n]["role"], content=_read(raw[n])[:MAX_MESSAGE_CHARS]) for n in spoken)
        return cls(raw, at, message, history, tuple(spoken))

    @classmethod
    def continuing(cls, exchanges: Sequence[Exchange], message: str) -> "Dialogue":
        earlier = [
            {"role": role, "content": text}
            for exchange in exchanges
            for role, text in zip(("user", "assistant"), exchange, strict=True)
        ]
        return cls.of([*earlier, {"role": "user", "content": message}])

    @cached_property
    def system(self) -> str:
        """The client's own system prompt."""
        return "\n".join(_read(message) for message in self.raw if message.get("role") in SYSTEM_ROLES)

    @cached_property
    def length(self) -> int:
        return sum(message.get("role") == "user" for message in self.raw)

    @cached_property
    def exchanges(self) -> list[Exchange]:
        """The earlier exchanges within the window."""
        exchanges: list[Exchange] = []
        for message in self.history:
            if message.role == "user":
                exchanges.append((message.content, ""))
            elif exchanges:
                exchanges[-1] = (exchanges[-1][0], message.content)
        return exchanges

    @property
    def tool_results(self) -> list[list[str]]:
        """The results within each of `exchanges`, and last those since the user's message."""
        results: list[list[str]] = []
        for message in self.raw[self.positions[0] if self.positions else self.at :]:
            if message.get("role") == "user":
                results.append([])
            elif results and message.get("role") in ("tool", "function"):
                results[-1].append(text_of(message))
        return results

    @property
    def tool_calls(self) -> tuple[JsonObject, ...]:
        """The calls since the user's message, each with its result."""
        since = self.raw[self.at + 1 :]
        results = {str(each.get("tool_call_id")): _read(each) for each in since if each.get("role") == "tool"}
        calls = [call for each in since for call in each.get("tool_calls") or ()]
        return tuple({**call, "result": results.get(str(call.get("id")), "")} for call in calls)


def digest(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


def exchange_digest(exchange: Exchange, tool_results: Sequence[str] = ()) -> str:
    """Clients reflow white space, so it does not count."""
    return digest(*(text.split() for text in exchange), *tool_results)


def _is_spoken(message: Json) -> bool:
    return message.get("role") == "user" or (message.get("role") == "assistant" and bool(message.get("content")))


def _read(message: Json) -> str:
    text = storable(text_of(message))
    return split_reasoning(text)[0] if message.get("role") == "assistant" else text
