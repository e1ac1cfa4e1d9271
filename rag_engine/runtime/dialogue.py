"""Reads a conversation in OpenAI's shape once, and keeps the original to forward."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, groupby, islice, pairwise

from rag_engine.errors import BadInput, TooLarge
from rag_engine.llm.chat import Json, text_of
from rag_engine.llm.reasoning import split_reasoning
from rag_engine.policy.schemas import JsonObject, Message
from rag_engine.policy.stance.guarded_calls import ToolCall
from rag_engine.size_limits import MAX_HISTORY_MESSAGES, MAX_MESSAGE_CHARS
from rag_engine.textfiles import storable

SYSTEM_ROLES = ("system", "developer")
HISTORY_WINDOW = 48
"""How many earlier messages the policy sees, so that a turn's cost does not grow with the conversation."""
TOOL_RESULTS_KEPT = 6
_GROUPS_READ = HISTORY_WINDOW + 1
_BETWEEN = "\n\n"

Exchange = tuple[str, str]
"""A user's message and the final answer to it."""


@dataclass(frozen=True)
class Dialogue:
    """Several user messages in a row count as one."""

    raw: list[Json]
    latest: tuple[int, ...]
    """Where the parts of `message` are in `raw`."""
    message: str
    history: tuple[Message, ...]
    positions: tuple[tuple[int, ...], ...]
    """Where the parts of each message of `history` are in `raw`."""

    @classmethod
    def of(cls, raw: list[Json]) -> "Dialogue":
        if len(raw) > MAX_HISTORY_MESSAGES:
            raise TooLarge(f"messages: {len(raw)} is more than the limit of {MAX_HISTORY_MESSAGES}")
        groups = list(islice(dropwhile(lambda group: raw[group[0]].get("role") != "user", _spoken(raw)), _GROUPS_READ))
        if not groups:
            raise BadInput("messages: there is no user message")
        latest, *earlier = groups
        if (size := len(_read(raw[latest[-1]]))) > MAX_MESSAGE_CHARS:
            raise TooLarge(f"message: {size} characters is more than the limit of {MAX_MESSAGE_CHARS}")
        positions = tuple(reversed(earlier))
        history = tuple(
            Message(role=raw[group[0]]["role"], content=_joined(raw, group)[:MAX_MESSAGE_CHARS]) for group in positions
        )
        return cls(raw, latest, _joined(raw, latest), history, positions)

    @property
    def at(self) -> int:
        """Where the last user message is in `raw`."""
        return self.latest[-1]

    def attachments(self, group: Sequence[int]) -> list[Json]:
        """The pictures and files of these messages."""
        contents = (self.raw[position].get("content") for position in group)
        return [part for parts in contents if isinstance(parts, list) for part in parts if part.get("type") != "text"]

    @cached_property
    def latest_results(self) -> list[tuple[str, str]]:
        """The last few tool results, each after the call that it answers."""
        calls: dict[str, str] = {}
        results = []
        for each in self.raw:
            calls |= {str(call.get("id")): " ".join(ToolCall.of(call)) for call in each.get("tool_calls") or ()}
            if each.get("role") in ("tool", "function"):
                results.append((calls.get(str(each.get("tool_call_id")), str(each.get("name") or "")), each))
        return [(storable(call), _read(result)) for call, result in results[-TOOL_RESULTS_KEPT:]]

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
    def system_digest(self) -> str:
        return digest(self.system.split())

    @cached_property
    def length(self) -> int:
        return sum(role == "user" for role, _ in groupby(message.get("role") for message in self.raw))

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
        starts = [group[0] for group in (*self.positions, self.latest) if self.raw[group[0]].get("role") == "user"]
        return [
            [text_of(each) for each in self.raw[start:end] if each.get("role") in ("tool", "function")]
            for start, end in pairwise([*starts, len(self.raw)])
        ]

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


def _spoken(raw: list[Json]) -> Iterator[tuple[int, ...]]:
    """The positions of each answer and of each run of user messages, newest first. A run stays within the limit."""
    run: list[int] = []
    size = 0
    for position in reversed(range(len(raw))):
        role = raw[position].get("role")
        if role in SYSTEM_ROLES:
            continue
        added = len(text_of(raw[position])) + len(_BETWEEN)
        if run and (role != "user" or size + added > MAX_MESSAGE_CHARS):
            yield tuple(reversed(run))
            run, size = [], 0
        if role == "user":
            run.append(position)
            size += added
        elif role == "assistant" and raw[position].get("content"):
            yield (position,)
    if run:
        yield tuple(reversed(run))


def _joined(raw: list[Json], group: Sequence[int]) -> str:
    return _BETWEEN.join(_read(raw[position]) for position in group)


def _read(message: Json) -> str:
    text = storable(text_of(message))
    return split_reasoning(text)[0] if message.get("role") == "assistant" else text
