"""Finds the tool calls that changed something."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from importlib.resources import files

import yaml

from rag_engine.policy.schemas import Frozen, JsonObject

MAX_KEPT_CHARS = 2000
"""Of a call's arguments and of its result, in a mark."""


class _Vocabulary(Frozen):
    reads: frozenset[str]
    changes: frozenset[str]
    commands: tuple[str, ...]
    command_arguments: frozenset[str]


_WORDS = _Vocabulary.model_validate(yaml.safe_load(files(__package__).joinpath("mutations.yaml").read_text("utf-8")))
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_STATEMENT_END = re.compile(r"[;|&\n]")
_FAILURE = re.compile(r"\W*(?:error|failed|exception|traceback|permission denied)\b", re.IGNORECASE)


class RecordedToolUse(Frozen):
    name: str
    arguments: str
    result: str
    mutation: bool
    acknowledged: bool | None = None
    """Whether the reply says that the change was made. None if nobody judged that."""


def examine(
    calls: Iterable[JsonObject], mutating: Sequence[str], read_only: Sequence[str]
) -> Iterator[RecordedToolUse]:
    """`mutating` and `read_only` are the operator's patterns for tool names, which outrank the guess from a name."""
    for call in calls:
        name, arguments = _function_of(call)
        result = str(call.get("result") or "")
        changes = _matches(name, mutating) or (not _matches(name, read_only) and _names_a_change(name, arguments))
        yield RecordedToolUse(
            name=name,
            arguments=arguments[:MAX_KEPT_CHARS],
            result=result[:MAX_KEPT_CHARS],
            mutation=changes and not _failed(result),
        )


def _function_of(call: JsonObject) -> tuple[str, str]:
    function = call.get("function")
    if not isinstance(function, dict):
        return "", ""
    arguments = function.get("arguments") or ""
    return str(function.get("name") or ""), arguments if isinstance(arguments, str) else json.dumps(arguments)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _names_a_change(name: str, arguments: str) -> bool:
    for word in map(str.lower, _NAME_PART.findall(name)):
        if word in _WORDS.reads or word in _WORDS.changes:
            return word in _WORDS.changes
    statements = [
        " ".join(statement.split()).removeprefix("sudo ") + " "
        for key, value in _object_in(arguments).items()
        if key.lower() in _WORDS.command_arguments and isinstance(value, str)
        for statement in _STATEMENT_END.split(value.lower())
    ]
    return any(statement.startswith(f"{command} ") for statement in statements for command in _WORDS.commands)


def _failed(result: str) -> bool:
    if fields := _object_in(result):
        return bool(fields.get("error")) or fields.get("ok") is False or fields.get("success") is False
    return bool(_FAILURE.match(result))


def _object_in(text: str) -> JsonObject:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
