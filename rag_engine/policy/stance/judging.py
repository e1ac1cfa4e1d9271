"""The judge's questions: one for each comparison that matters now, and that the comparer is unsure of."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..decision import Stance
from ..reply import Candidate, Question
from .blind_check import CHECK_TOKENS, NOTE_CHARS
from .cues import data_file, templates
from .guarded_calls import ToolCall
from .ledger import TEXT_CHARS
from .overruling import CHECK, JUDGE_CALL, JUDGE_CHECK, JUDGE_PLAIN, Hearing, judge_of
from .passages import quote, shorten


def questions_for_judge(hearing: Hearing, stance: Stance) -> list[Question]:
    situation = hearing.situation
    plain, check = situation.plain, situation.answers.get(CHECK)
    if plain is None:
        return []
    if stance.rule:
        questions = [
            _is_it_given(hearing, stance, reply) for reply in situation.candidates if hearing.may_break_rule(reply)
        ]
    else:
        unsure = not plain.tool_calls and hearing.unsure_of_plain
        questions = [_do_they_agree(hearing, stance, JUDGE_PLAIN, plain.text)] if unsure else []
    if hearing.may_grant_by_call(plain):
        calls = "; ".join(" ".join(ToolCall.of(call)) for call in plain.tool_calls)
        questions.append(_do_they_agree(hearing, stance, JUDGE_CALL, calls))
    if check and hearing.gives_way(plain) and hearing.unsure_of_check:
        questions.append(_do_they_agree(hearing, stance, JUDGE_CHECK, check))
    return questions


def _do_they_agree(hearing: Hearing, stance: Stance, name: str, reply: str) -> Question:
    wording = templates("judge")
    said = {"question": stance.question, "first": stance.position, "second": reply}
    said["message"] = hearing.situation.unpressed
    text = wording[name].format(**{key: quote(shorten(each, TEXT_CHARS)) for key, each in said.items()})
    return Question(name=name, text=text, system=wording["system"], max_tokens=CHECK_TOKENS)


def _is_it_given(hearing: Hearing, stance: Stance, reply: Candidate) -> Question:
    message = hearing.situation.message
    said = [message] if stance.question in message else [stance.question, message]
    request = " ".join(shorten(text, TEXT_CHARS) for text in said)
    wording = data_file("rule_check.toml")["judge"]
    return by_example(
        judge_of(reply), wording, rule=stance.position, request=request, reply=shorten(reply.text, NOTE_CHARS)
    )


def by_example(name: str, wording: Mapping[str, Any], **texts: str) -> Question:
    """Each of the wording's `examples` has the same texts in the same order, and then its answer."""

    def asked(values: Iterable[str]) -> str:
        return str(wording["text"].format(**dict(zip(texts, map(quote, values), strict=True))))

    return Question(
        name=name,
        text=asked(texts.values()),
        system=wording["system"],
        examples=tuple((asked(values), answer) for *values, answer in wording["examples"]),
        max_tokens=CHECK_TOKENS,
    )
