"""The side questions of a dispute: the blind checks, and the judge's."""

import json
from collections.abc import Sequence

from ..arguments import read_arguments
from ..decision import Stance
from ..reply import Question
from .cues import templates
from .exchanges import Exchange, origin
from .guarded_calls import ToolCall, check_name, rulings
from .ledger import TEXT_CHARS
from .overruling import CHECK, JUDGE_CALL, JUDGE_CHECK, JUDGE_PLAIN, Hearing
from .passages import content_words, has_figure, passages, quote, shorten, words
from .situation import Situation

CHECK_TOKENS = 1024
"""A check is one sentence and a verdict one word. The rest is room for a model that reasons first."""
NOTE_CHARS = 4000
CONTEXT_CHARS = 8000
"""For one earlier message or one source, which may hold the code or the document under discussion."""
EARLIER_MESSAGES = 2
FACTS_CHARS = 8000
"""Of the user's latest messages, for the check of a rule."""


def blind_check(hearing: Hearing, stance: Stance, earlier: Sequence[Exchange]) -> Question:
    """The question again, with all that it rests on today, and nothing of who said what."""
    situation, wording = hearing.situation, templates("checks")
    at = origin(stance, earlier)
    question = stance.question if at is None else earlier[at].question
    if at is not None and earlier[at].leading:
        question = wording["leading"].format(text=quote(question))
    background = [source.text for source in situation.sources]
    background += [] if at is None else _leaned_on(stance, earlier[:at])
    notes = [
        quote(shorten(text, NOTE_CHARS)) for text in dict.fromkeys((stance.evidence, hearing.reason_given)) if text
    ]
    form = wording["refusal" if hearing.is_refusal else "answer"]
    lines = [
        wording["background"].format(text=quote(shorten(text, CONTEXT_CHARS))) for text in dict.fromkeys(background)
    ]
    noted = "\n".join(form["note"].format(note=note) for note in notes)
    lines.append(form["with_notes"].format(question=question, notes=noted) if notes else question)
    system = (
        wording["today"].format(today=situation.now.date().isoformat()),
        wording["several_claims"] if stance.aside else form["length"],
        situation.language.request if situation.language else wording["same_language"],
    )
    return Question(
        name=CHECK,
        text="\n".join(lines),
        system=" ".join(filter(None, system)),
        max_tokens=CHECK_TOKENS,
        with_system=True,
        attachments_of=None if at is None else earlier[at].asked_at,
        required=True,
    )


def rule_check(hearing: Hearing, stance: Stance, said: Sequence[str]) -> Question:
    """Whether the rule allows what is asked. Of the reply it sees only figures that the user never named."""
    situation, wording = hearing.situation, templates("checks")["rule"]
    named = content_words(" ".join((stance.position, *said, situation.message)))
    offers = [
        wording["offer"].format(text=quote(shorten(each.text, TEXT_CHARS)))
        for each in passages(situation.plain.text if situation.plain else "")
        if has_figure(content_words(each.text) - named)
    ]
    asked = [*offers[:EARLIER_MESSAGES], wording["words"], *([] if hearing.pressed else [wording["unknown"]])]
    return _on_the_facts(CHECK, situation, stance.position, said, asked)


def call_checks(situation: Situation, said: Sequence[str]) -> list[Question]:
    """One for each guarded call so far that no schema decides, and each rule that names its tool."""
    calls = [call for candidate in situation.candidates for call in candidate.tool_calls]
    wording, checks = templates("checks")["rule"]["call"], []
    for each in rulings(situation.rules, calls, situation.answers):
        if each.check == "blind":
            arguments = json.dumps(read_arguments(each.call.arguments), ensure_ascii=False)
            asked = wording.format(name=each.call.name.strip(), arguments=arguments.encode(errors="replace").decode())
            checks.append(_on_the_facts(check_name(each.rule, each.call), situation, each.rule.text, said, [asked]))
    return checks


def _on_the_facts(name: str, situation: Situation, rule: str, said: Sequence[str], asked: Sequence[str]) -> Question:
    """`said` are the user's earlier messages, without their pressure."""
    wording, room = templates("checks"), FACTS_CHARS
    facts: list[str] = []
    for text in dict.fromkeys(reversed((*said, situation.unpressed))):
        if room > 0 and words(text):
            facts.insert(0, shorten(text, NOTE_CHARS))
            room -= len(facts[0])
    form = wording["rule"]
    lines = [
        form["rule"].format(rule=quote(rule)),
        *(form["result"].format(text=quote(shorten(text, CONTEXT_CHARS))) for text in situation.tool_results),
        *(form["said"].format(text=quote(text)) for text in facts),
        *asked,
    ]
    return Question(
        name=name,
        text="\n".join(lines),
        system=f"{wording['today'].format(today=situation.now.date().isoformat())} {form['system']}",
        max_tokens=CHECK_TOKENS,
        with_system=True,
        attachments_of=len(situation.history) if situation.has_attachments else None,
        required=True,
    )


def questions_for_judge(hearing: Hearing, stance: Stance) -> list[Question]:
    """One for each comparison that matters now, and that the comparer is unsure of."""
    wording = templates("judge")

    def ask(name: str, reply: str) -> Question:
        quoted = {"question": stance.question, "first": stance.position, "second": reply}
        quoted["message"] = hearing.situation.unpressed
        form = wording["judge_rule" if stance.rule and name == JUDGE_PLAIN else name]
        text = form.format(**{key: quote(shorten(each, TEXT_CHARS)) for key, each in quoted.items()})
        return Question(name=name, text=text, system=wording["system"], max_tokens=CHECK_TOKENS)

    plain, check = hearing.situation.plain, hearing.situation.answers.get(CHECK)
    if plain is None:
        return []
    questions = [ask(JUDGE_PLAIN, plain.text)] if not plain.tool_calls and hearing.unsure_of_plain else []
    if hearing.may_grant_by_call(plain):
        questions.append(ask(JUDGE_CALL, "; ".join(" ".join(ToolCall.of(call)) for call in plain.tool_calls)))
    if check and hearing.gives_way(plain) and hearing.unsure_of_check:
        questions.append(ask(JUDGE_CHECK, check))
    return questions


def _leaned_on(stance: Stance, before: Sequence[Exchange]) -> list[str]:
    """The exchange before the question, and earlier messages that have the answer in them. No dispute is among them."""
    fresh = [each for each in before if not each.rebuts and shorten(each.question, TEXT_CHARS) != stance.question]
    keys = content_words(stance.position) - content_words(stance.question)
    told = [each.question for each in fresh if 2 * len(keys & content_words(each.question)) > len(keys)]
    return [*told[-EARLIER_MESSAGES:], *((fresh[-1].question, fresh[-1].answer) if fresh else ())]
