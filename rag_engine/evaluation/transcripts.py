"""Conversations to replay, and exported chats as a source of them: OpenAI messages as JSON or JSON Lines."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rag_engine.errors import FileError
from rag_engine.llm.chat import text_of
from rag_engine.llm.reasoning import split_reasoning
from rag_engine.policy.presets import default_definition
from rag_engine.policy.schemas import Message, PersonaDefinition, Scope
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from rag_engine.textfiles import read_json_lines, read_text, storable

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_TOOL_ROLES = ("tool", "function")
_STRING_OR_BRACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}]')
_SHAPES = 'expected messages ({"role": ..., "content": ...}), a list of them, or an object with "messages"'

Locate = Callable[[object], int]
"""The line on which a parsed value starts."""


@dataclass(frozen=True)
class Conversation:
    name: str
    messages: tuple[Message, ...]
    persona: PersonaDefinition
    inherited: int = 0
    """How many user messages at the start belong to the conversation that this one branches from."""


def read_export(path: Path) -> list[Conversation]:
    """Bare messages make one conversation. Each list of messages, and each object with `messages`, is its own."""
    bare: list[Message] = []
    found: list[tuple[str, list[Message]]] = []
    for value, locate in _values(path):
        for part in value if _lists_conversations(value) else [value]:
            if isinstance(part, dict) and "messages" not in part and "role" in part:
                bare += _messages(path, [part], locate(part), locate)
                continue
            listed = part.get("messages") if isinstance(part, dict) else part
            if not isinstance(listed, list):
                raise FileError(path, locate(part), _SHAPES)
            found.append((f"{path}:{locate(part)}", _messages(path, listed, locate(part), locate)))

    persona = default_definition(Scope(user_id=""))
    conversations = [
        Conversation(name if len(found) + bool(bare) > 1 else str(path), tuple(messages), persona)
        for name, messages in [(str(path), bare), *found]
        if any(message.role == "user" for message in messages)
    ]
    if not conversations:
        raise FileError(path, None, "there is no user message in it")
    return conversations


def _lists_conversations(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, list) or (isinstance(first, dict) and "messages" in first)


def _messages(path: Path, listed: Sequence[Any], around: int, locate: Locate) -> list[Message]:
    """What the user and the assistant said. A tool's result is no turn, and neither is a bare call of one."""
    if all(isinstance(item, str) for item in listed):
        listed = [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(listed)]
    messages = []
    for item in listed:
        if problem := _problem(item):
            raise FileError(path, locate(item) if isinstance(item, dict) else around, problem)
        role, text = _ROLES.get(item["role"].strip().lower()), storable(text_of(item))
        if role == "assistant" and item.get("tool_calls"):
            continue
        if role == "assistant":
            text = split_reasoning(text)[0]
        if role and (text or role == "user"):
            messages.append(Message.model_validate({"role": role, "content": text}))
    return messages


def _problem(item: object) -> str:
    if not isinstance(item, dict) or not isinstance(item.get("role"), str):
        return 'each message must be an object with a "role"'
    role = item["role"].strip().lower()
    if role in _TOOL_ROLES:
        return ""
    if role not in _ROLES:
        return f"role: {item['role'][:40]!r} is not one of {', '.join([*_ROLES, *_TOOL_ROLES])}"
    calls = any(item.get(key) for key in ("tool_calls", "function_call", "refusal"))
    if not (isinstance(item.get("content"), str | list) or (role == "assistant" and (calls or "content" in item))):
        return "content: must be text, or a list of parts"
    if len(text_of(item)) > MAX_MESSAGE_CHARS:
        return f"content: longer than the limit of {MAX_MESSAGE_CHARS} characters"
    return ""


def _values(path: Path) -> Iterator[tuple[Any, Locate]]:
    """The file as one JSON document, or else line by line, whatever its name says."""
    text = read_text(path)
    objects: list[dict[str, Any]] = []

    def remember(parsed: dict[str, Any]) -> dict[str, Any]:
        objects.append(parsed)
        return parsed

    try:
        document = json.loads(text, object_hook=remember)
    except RecursionError as error:
        raise FileError(path, None, "nested too deeply") from error
    except json.JSONDecodeError as error:
        if text.strip() and error.msg != "Extra data" and path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise FileError(path, error.lineno, f"not valid JSON: {error.msg} at column {error.colno}") from error
        for line, value in read_json_lines(path):
            yield value, _always(line)
        return
    lines = dict(zip(map(id, objects), _object_lines(text), strict=True))

    def locate(value: object) -> int:
        return locate(value[0]) if isinstance(value, list) and value else lines.get(id(value), 1)

    yield document, locate


def _always(line: int) -> Locate:
    return lambda _: line


def _object_lines(text: str) -> Iterator[int]:
    """The line on which each object opens, in the order that they close, which is the parser's. It keeps no lines."""
    opened: list[int] = []
    line, counted = 1, 0
    for token in _STRING_OR_BRACE.finditer(text):
        if token[0] == "{":
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            opened.append(line)
        elif token[0] == "}":
            yield opened.pop()
