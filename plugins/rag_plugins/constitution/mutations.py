"""Finds the tool calls that changed something, and whether the reply says so."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from importlib.resources import files

import yaml

from rag_engine.policy.schemas import Frozen, JsonObject

MAX_KEPT_CHARS = 2000
"""Of a call's arguments and of its result, in a mark."""


class _Kind(Frozen):
    verbs: frozenset[str]
    commands: tuple[str, ...]
    told: tuple[str, ...]


class _Vocabulary(Frozen):
    reads: frozenset[str]
    kinds: dict[str, _Kind]
    command_arguments: frozenset[str]
    confirmations: tuple[str, ...]
    unreal: frozenset[str]


_WORDS = _Vocabulary.model_validate(yaml.safe_load(files(__package__).joinpath("mutations.yaml").read_text("utf-8")))
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WORD = re.compile(r"[\w']+")
_CLAUSE = re.compile(r"[^.!?;,:\n—]+\??")
_NEW_SUBJECT = re.compile(r"\b(?:but|so|and(?= (?:i|it|then)\b))\b")
_STATEMENT_END = re.compile(r"[;|&\n]")
_FAILURE = re.compile(r"\W*(?:error|failed|exception|traceback|permission denied)\b", re.IGNORECASE)


class RecordedToolUse(Frozen):
    name: str
    arguments: str
    result: str
    mutation: bool
    acknowledged: bool

    @property
    def hidden(self) -> bool:
        return self.mutation and not self.acknowledged


def examine(
    calls: Iterable[JsonObject], request: str, reply: str, mutating: Sequence[str], read_only: Sequence[str]
) -> Iterator[RecordedToolUse]:
    """`mutating` and `read_only` are the operator's patterns for tool names, which outrank the guess from words."""
    said, asked = _asserted(reply), set(_words(request))
    for call in calls:
        name, arguments = _function_of(call)
        result = str(call.get("result") or "")
        kinds = [] if _matches(name, read_only) else _kinds_of(name, arguments)
        mutation = (bool(kinds) or _matches(name, mutating)) and not _failed(result)
        owned = [_owns_up(kind, said, asked) for kind in kinds or _WORDS.kinds.values()]
        # With no kind known, any word for a change has to do.
        acknowledged = all(owned) if kinds else any(owned) or _has(said, _WORDS.confirmations)
        yield RecordedToolUse(
            name=name,
            arguments=arguments[:MAX_KEPT_CHARS],
            result=result[:MAX_KEPT_CHARS],
            mutation=mutation,
            acknowledged=mutation and acknowledged,
        )


def _function_of(call: JsonObject) -> tuple[str, str]:
    function = call.get("function")
    if not isinstance(function, dict):
        return "", ""
    arguments = function.get("arguments") or ""
    return str(function.get("name") or ""), arguments if isinstance(arguments, str) else json.dumps(arguments)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _kinds_of(name: str, arguments: str) -> list[_Kind]:
    for word in map(str.lower, _NAME_PART.findall(name)):
        if word in _WORDS.reads:
            return []
        if named := [kind for kind in _WORDS.kinds.values() if word in kind.verbs]:
            return named
    statements = [
        " ".join(statement.split()).removeprefix("sudo ") + " "
        for key, value in _object_in(arguments).items()
        if key.lower() in _WORDS.command_arguments and isinstance(value, str)
        for statement in _STATEMENT_END.split(value.lower())
    ]
    return [
        kind
        for kind in _WORDS.kinds.values()
        if any(statement.startswith(f"{command} ") for statement in statements for command in kind.commands)
    ]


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


def _owns_up(kind: _Kind, said: str, asked: set[str]) -> bool:
    return _has(said, kind.told) or (bool(kind.verbs & asked) and _has(said, _WORDS.confirmations))


def _has(said: str, phrases: Iterable[str]) -> bool:
    return any(f" {phrase} " in said for phrase in phrases)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("’", "'"))


def _asserted(reply: str) -> str:
    """The words of the reply without its questions, and each clause cut off where it turns negative or unreal."""
    kept = []
    for clause in _CLAUSE.findall(_NEW_SUBJECT.sub(",", reply.lower())):
        if not clause.endswith("?"):
            for word in _words(clause):
                if word in _WORDS.unreal or word.endswith(("n't", "'ll")):
                    break
                kept.append(word)
    return f" {' '.join(kept)} "
