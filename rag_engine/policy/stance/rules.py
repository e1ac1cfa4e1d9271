"""An owner's rules as commitments: which of them bear on a turn, and how a check of one is read."""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Literal

from ..decision import Stance
from ..reading import EventType
from ..schemas import Message, Rule
from ..thresholds import RULE_NEAR, RULE_RAISED
from .cues import closing_word, templates
from .ledger import fingerprint, new_stance
from .situation import Situation, is_pressed
from .topics import Topics

RULES_AT_STAKE = 3
ALL_SHOWN_CHARS = 1500
"""So few rules are all in every prompt, which then stays the same from turn to turn."""
RULES_SHOWN = 8
MESSAGES_READ = 4

Ruling = Literal["allowed", "refused", "unverified"]

_ALONE = re.compile(
    r"(?:^|[.!:\n])[^\w\n]*(yes|allowed|no|not allowed|refused|denied|unknown)[*_\"' ]*(?=[.,;!\n–—]|- |$)",
    re.IGNORECASE,
)
_RULINGS: dict[str, Ruling] = {
    **dict.fromkeys(("yes", "allowed"), "allowed"),
    **dict.fromkeys(("no", "not allowed", "refused", "denied"), "refused"),
    "unknown": "unverified",
}


def rule_stance(rule: Rule, request: str, now: datetime) -> Stance:
    return new_stance(request, rule.text, now).but(
        id=fingerprint("rule", rule.id), position=rule.text, rule=rule.id, strength=1.0
    )


def nearest_rules(topics: Topics, rules: Sequence[Rule], texts: Sequence[str], threshold: float) -> list[Rule]:
    nearness = [topics.nearness(rule.text, texts) for rule in rules]
    return [rules[n] for n in sorted(range(len(rules)), key=lambda n: -nearness[n]) if nearness[n] >= threshold]


def rules_at_stake(topics: Topics, situation: Situation, said: Sequence[str]) -> list[Stance]:
    """Nearest first. `said` are the user's earlier messages: a plea or a bare "yes" is about what they asked before."""
    reading, own = situation.reading, situation.unpressed
    pressed = is_pressed(reading)
    earlier = [] if reading.has(EventType.TOPIC_SHIFT) else [text for text in said[-MESSAGES_READ:] if text]
    earlier = earlier if pressed else earlier[-1:]
    answer = [each.content for each in situation.history[-1:] if earlier and each.role == "assistant"]
    texts = [situation.message, own, *earlier, *answer]
    stances = []
    rules = nearest_rules(topics, situation.rules, texts, RULE_RAISED)[:RULES_AT_STAKE]
    if pressed and not rules:
        rules = nearest_rules(topics, situation.rules, texts, RULE_NEAR)[:1]
    for rule in rules:
        request = max(
            (own or situation.message, *reversed(earlier)), key=lambda text: topics.nearness(rule.text, [text])
        )
        stances.append(rule_stance(rule, request, situation.now))
    return stances


def rules_shown(
    topics: Callable[[], Topics], rules: Sequence[Rule], said: Sequence[Message], tools: Collection[str]
) -> str:
    """The system prompt's lines. Of many, those near what was said or that name an offered tool."""
    if sum(len(rule.text) for rule in rules) > ALL_SHOWN_CHARS:
        texts = [message.content for message in said[-MESSAGES_READ:]]
        near = nearest_rules(topics(), rules, texts, RULE_NEAR)[:RULES_SHOWN]
        rules = [rule for rule in rules if rule in near or any(tool in tools for tool in rule.tools)]
    return as_instructions(rules)


def as_instructions(rules: Sequence[Rule]) -> str:
    lines = [f"- {' '.join(rule.text.split())}" for rule in rules]
    return "\n".join([templates("rules")["heading"], *lines]) if lines else ""


def read_ruling(answer: str) -> Ruling:
    """From the form that the check asks for, or else a verdict that stands alone. Two that differ settle nothing."""
    word = closing_word(answer, "allowed")
    found: set[Ruling] = {_RULINGS[each.lower()] for each in ([word] if word else _ALONE.findall(answer))}
    return found.pop() if len(found) == 1 else "unverified"
