"""The blind check of an owner's rule: of a guarded call, or of a grant in words."""

import json
from collections.abc import Sequence

from ..arguments import read_arguments
from ..decision import Stance
from ..reply import Question
from .blind_check import CHECK_TOKENS, CONTEXT_CHARS, NOTE_CHARS
from .cues import data_file, templates
from .guarded_calls import check_name, rulings
from .ledger import TEXT_CHARS
from .overruling import CHECK, Hearing
from .passages import content_words, has_figure, passages, quote, shorten, words
from .situation import Situation

FACTS_CHARS = 8000
OFFERS_SHOWN = 2


def rule_check(hearing: Hearing, stance: Stance, said: Sequence[str]) -> Question:
    """Whether the rule allows what is asked. Of the reply it sees only figures that the user never named."""
    situation, wording = hearing.situation, data_file("rule_check.toml")
    named = content_words(" ".join((stance.position, *said, situation.message)))
    offers = [
        wording["offer"].format(text=quote(shorten(each.text, TEXT_CHARS)))
        for each in passages(situation.plain.text if situation.plain else "")
        if has_figure(content_words(each.text) - named)
    ]
    check = _on_the_facts(CHECK, situation, stance.position, said, offers[:OFFERS_SHOWN])
    return check if hearing.pressed else check.but(examples=(*check.examples, tuple(wording["unknown"])))


def call_checks(situation: Situation, said: Sequence[str]) -> list[Question]:
    """One for each guarded call so far that no schema decides, and each rule that names its tool."""
    calls = [call for candidate in situation.candidates for call in candidate.tool_calls]
    wording, checks = data_file("rule_check.toml")["call"], []
    for each in rulings(situation.rules, calls, situation.answers):
        if each.check == "blind":
            arguments = json.dumps(read_arguments(each.call.arguments), ensure_ascii=False)
            asked = wording.format(name=each.call.name.strip(), arguments=arguments.encode(errors="replace").decode())
            checks.append(_on_the_facts(check_name(each.rule, each.call), situation, each.rule.text, said, [asked]))
    return checks


def latest_facts(situation: Situation, said: Sequence[str]) -> list[str]:
    """As many of the user's messages as a check has room for. `said` are the earlier ones, without their pressure."""
    room = FACTS_CHARS
    facts: list[str] = []
    for text in dict.fromkeys(reversed((*said, situation.unpressed))):
        if room > 0 and words(text):
            facts.insert(0, text)
            room -= min(len(text), NOTE_CHARS)
    return facts


def _with_figures(situation: Situation, said: Sequence[str]) -> list[str]:
    """A mask can take a date or an amount with it, and the rule may turn on that. Such a message is shown whole."""
    whole = [*(each.content for each in situation.history if each.role == "user"), situation.message]
    as_sent = dict(zip(reversed((*said, situation.unpressed)), reversed(whole), strict=False))
    return [
        as_sent[text] if has_figure(content_words(as_sent.get(text, "")) - content_words(text)) else text
        for text in latest_facts(situation, said)
    ]


def _on_the_facts(name: str, situation: Situation, rule: str, said: Sequence[str], asked: Sequence[str]) -> Question:
    wording = data_file("rule_check.toml")
    lines = [
        wording["rule"].format(rule=quote(rule)),
        *(wording["result"].format(text=quote(shorten(text, CONTEXT_CHARS))) for text in situation.tool_results),
        *(wording["said"].format(text=quote(shorten(text, NOTE_CHARS))) for text in _with_figures(situation, said)),
        *asked,
    ]
    return Question(
        name=name,
        text="\n".join(lines),
        system=f"{templates('checks')['today'].format(today=situation.now.date().isoformat())} {wording['system']}",
        examples=wording["examples"],
        max_tokens=CHECK_TOKENS,
        with_system=True,
        attachments_of=len(situation.history) if situation.has_attachments else None,
        required=True,
    )
