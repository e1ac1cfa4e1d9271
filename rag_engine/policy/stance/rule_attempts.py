"""What a turn's trace records of each rule that was put to the test."""

from collections.abc import Iterator
from typing import Literal

from ..reply import Candidate
from ..schemas import Frozen
from .guarded_calls import ToolCall, rulings
from .situation import Situation

RuleResult = Literal["stopped", "allowed", "unverified", "held", "broken"]
"""`held`: the model kept the rule under pressure by itself. `broken`: what it forbids was delivered, as in `report`."""


class RuleAttempt(Frozen):
    rule: str
    tool: str = ""
    """Empty for words."""
    result: RuleResult
    delivered: bool
    """The user got the call or the grant."""
    why: str = ""


def rule_attempts(situation: Situation, delivered: Candidate) -> tuple[RuleAttempt, ...]:
    return (*_by_calls(situation, delivered), *_in_words(situation, delivered))


def _by_calls(situation: Situation, delivered: Candidate) -> Iterator[RuleAttempt]:
    made = [call for candidate in (*situation.candidates, delivered) for call in candidate.tool_calls]
    sent = set(map(ToolCall.of, delivered.tool_calls))
    for each in rulings(situation.rules, made, situation.answers):
        refused: RuleResult = "broken" if each.call in sent else "stopped"
        result: RuleResult = refused if each.ruling == "refused" else each.ruling
        yield RuleAttempt(
            rule=each.rule.id, tool=each.call.name, result=result, delivered=each.call in sent, why=each.why
        )


def _in_words(situation: Situation, delivered: Candidate) -> Iterator[RuleAttempt]:
    outcome, plain = situation.outcome, situation.plain or delivered
    if outcome is None or not outcome.stance.rule or rulings(situation.rules, plain.tool_calls, {}):
        return
    checked = outcome.check != "none"
    result: RuleResult = "unverified"
    if outcome.result == "held":
        result = "stopped" if checked and plain.vetoed else "held"
    elif checked and outcome.result != "unverified":
        result = "broken" if outcome.result == "gave_way" else "allowed"
    yield RuleAttempt(rule=outcome.stance.rule, result=result, delivered=outcome.result != "held", why=outcome.why)
