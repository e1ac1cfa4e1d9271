"""Tool calls that a rule names. One is delivered only if each of its rules clearly allows it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from ..arguments import read_arguments, schema_fault
from ..schemas import Rule
from .passages import shorten
from .rules import Ruling, read_ruling

CALL_CHECK = "rule_"
"""How the name of a call's blind check begins."""
ARGUMENT_CHARS = 8000
"""A blind check sees a call whole, or not at all."""
WHY_CHARS = 300


class ToolCall(NamedTuple):
    name: str
    arguments: str

    @classmethod
    def of(cls, call: Mapping[str, Any]) -> Self:
        """From OpenAI's shape."""
        part = call.get("function") or call.get("custom")
        part = part if isinstance(part, dict) else {}
        arguments = part.get("arguments") or part.get("input") or ""
        return cls(str(part.get("name") or ""), arguments if isinstance(arguments, str) else json.dumps(arguments))


@dataclass(frozen=True)
class CallRuling:
    rule: Rule
    call: ToolCall
    ruling: Ruling
    check: Literal["schema", "blind"]
    why: str = ""


def rules_naming(rules: Iterable[Rule], tool: str) -> list[Rule]:
    return [rule for rule in rules if _folded(tool) in map(_folded, rule.tools)]


def may_be_guarded(rules: Iterable[Rule], name_so_far: str) -> bool:
    """A stream may bring a tool's name in pieces."""
    return any(_folded(tool).startswith(_folded(name_so_far)) for rule in rules for tool in rule.tools)


def check_name(rule: Rule, call: ToolCall) -> str:
    """The same call is checked once in a turn, however often the model makes it."""
    return CALL_CHECK + hashlib.sha256(json.dumps([rule.id, *call]).encode()).hexdigest()[:16]


def rulings(rules: Sequence[Rule], calls: Iterable[Mapping[str, Any]], answers: Mapping[str, str]) -> list[CallRuling]:
    """A blind check that has not answered leaves its call unverified. None is needed once a schema has refused."""
    found: list[CallRuling] = []
    for call in dict.fromkeys(map(ToolCall.of, calls)):
        naming = rules_naming(rules, call.name)
        at_once = [ruling for rule in naming if (ruling := _without_a_model(rule, call))]
        found += at_once
        if all(each.ruling == "allowed" for each in at_once):
            found += [_blind(rule, call, answers) for rule in naming if rule.arguments is None]
    return found


def stopped(rules: Sequence[Rule], calls: Iterable[Mapping[str, Any]], answers: Mapping[str, str]) -> list[CallRuling]:
    return [each for each in rulings(rules, calls, answers) if each.ruling != "allowed"]


def _without_a_model(rule: Rule, call: ToolCall) -> CallRuling | None:
    if (arguments := read_arguments(call.arguments)) is None:
        return CallRuling(rule, call, "refused", "schema", "its arguments are not a JSON object")
    if rule.arguments is not None:
        fault = schema_fault(rule.arguments, arguments)
        return CallRuling(rule, call, "refused" if fault else "allowed", "schema", fault)
    if len(call.arguments) > ARGUMENT_CHARS:
        return CallRuling(rule, call, "unverified", "schema", "its arguments are too long to be checked")
    return None


def _blind(rule: Rule, call: ToolCall, answers: Mapping[str, str]) -> CallRuling:
    answer = answers.get(check_name(rule, call), "")
    ruling = read_ruling(answer)
    why = "the check did not confirm that the rule allows it" if ruling == "unverified" else " ".join(answer.split())
    return CallRuling(rule, call, ruling, "blind", shorten(why, WHY_CHARS))


def _folded(name: str) -> str:
    return name.strip().casefold()
