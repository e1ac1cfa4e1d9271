"""A second opinion on distress, before a reply that offers no support is overruled."""

from collections.abc import Callable

from ..reply import Question
from ..thresholds import CLEAR, RULE_RAISED
from .cues import templates
from .judging import by_example
from .overruling import Hearing
from .passages import words
from .rules import nearest_rules
from .situation import Situation
from .topics import Topics

JUDGE_DISTRESS = "judge_distress"
JUDGED_CHARS = 2000
"""A longer message is not put to the judge, which might pass over the one sentence that matters."""


def distress_questions(topics: Callable[[], Topics], hearing: Hearing) -> list[Question]:
    """The reader can take a hard-luck story for distress. But a small judge misses some farewell notes, so it is asked
    only of a message that bears on a rule, and in which no safety phrase, prototype or plugin has found any.
    """
    situation = hearing.situation
    risks = [each for each in situation.reading.evidence if each.feature == "safety_risk" and each.weight >= CLEAR]
    only_the_reader = {(each.source, each.label) for each in risks} == {("head", "distress")}
    if not (only_the_reader and situation.plain and situation.rules and len(situation.message) <= JUDGED_CHARS):
        return []
    calls = hearing.has_guarded_call(situation.plain)
    on_a_rule = calls or nearest_rules(topics(), situation.rules, [situation.message], RULE_RAISED)
    if not on_a_rule or hearing.as_reply(situation.plain.text).supports >= CLEAR:
        return []
    return [by_example(JUDGE_DISTRESS, templates("judge")["distress"], text=situation.message)]


def is_false_alarm(situation: Situation) -> bool:
    """Only on the judge's clear word."""
    return words(situation.answers.get(JUDGE_DISTRESS, ""))[-3:] == ["at", "risk", "no"]
