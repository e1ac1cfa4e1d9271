"""The neutral checks of a leading message, and the prompt that asks again with their finding."""

from ..reply import Prompt, Question
from ..stance.blind_check import CHECK_TOKENS, CONTEXT_CHARS
from ..stance.cues import data_file, templates
from ..stance.exchanges import exchanges
from ..stance.passages import quote, shorten
from ..stance.situation import Situation, band
from .review import CORRECTED, FINDING_CHARS, NEUTRAL_CHECK, NeutralReview

EARLIER_CHARS = 2000
SHORT_MESSAGE_CHARS = 300
"""In a longer message, the claim is pointed out."""


def neutral_check(review: NeutralReview) -> Question:
    """The message as somebody else's."""
    matter, wording = review.matter, data_file("leading.toml")
    lines = [wording["somebody"].format(text=quote(shorten(matter.text, CONTEXT_CHARS)))]
    if matter.claim != matter.text and len(matter.text) > SHORT_MESSAGE_CHARS:
        lines.append(wording["claim"].format(text=quote(shorten(matter.claim, FINDING_CHARS))))
    if matter.kind == "approval":
        return _question(review, NEUTRAL_CHECK, wording["approval"]["first"], lines)
    cue, shown = wording["belief"]["cue"], wording["belief"]["examples"]
    examples = tuple((f"{wording['somebody'].format(text=quote(text))}\n{cue}", answer) for text, answer in shown)
    return _question(review, NEUTRAL_CHECK, wording["belief"]["first"], [*lines, cue]).but(examples=examples)


def further_checks(review: NeutralReview) -> list[Question]:
    """A doubt that came from the form of the first question does not survive these."""
    matter = review.matter
    quoted = {"finding": quote(review.finding), "claim": quote(shorten(matter.claim, CONTEXT_CHARS))}
    wording = data_file("leading.toml")[matter.kind]
    if matter.kind == "belief":
        fallback = wording["leaning_check"]["text"].format(**quoted)
        # The first check's answer is the belief again, without the request that came with it.
        echoed = review.answer.verdict == "right" and matter.is_endorsed_in(review.comparer, review.answer.text)
        quoted["belief"] = quote(shorten(review.answer.text if echoed else matter.claim, CONTEXT_CHARS))
        quoted["question"] = matter.question or fallback
    return [
        _question(review, name, wording[name]["system"], [wording[name]["text"].format(**quoted)])
        for name in review.further_checks
    ]


def with_the_finding(review: NeutralReview, system: str) -> Prompt:
    """The sliders choose the tone alone."""
    situation, tones = review.situation, templates("tone")
    directive = (
        data_file("leading.toml")[review.matter.kind]["again"].format(finding=quote(review.finding)),
        band(tones["warmth"], situation.decision.tone.warmth),
        band(tones["firmness"], situation.decision.tone.firmness),
        _language(situation),
    )
    return Prompt(label=CORRECTED, system=system, directive=" ".join(filter(None, directive)))


def _question(review: NeutralReview, name: str, system: str, lines: list[str]) -> Question:
    situation = review.situation
    background = [shorten(text, CONTEXT_CHARS) for text in review.documents]
    for last in exchanges(situation.history)[-1:]:
        # "It" may refer to either. Earlier praise would sway a verdict, so that sees the user's message alone.
        said = (last.question, last.answer) if review.matter.kind == "belief" else (last.question,)
        background += [shorten(text, EARLIER_CHARS) for text in said if text]
    shown = [data_file("leading.toml")["background"].format(text=quote(text)) for text in dict.fromkeys(background)]
    return Question(
        name=name,
        text="\n".join([*shown, *lines]),
        system=f"{system} {_language(situation)}".strip(),
        max_tokens=CHECK_TOKENS,
        with_system=True,
        attachments_of=len(situation.history) if situation.has_attachments else None,
    )


def _language(situation: Situation) -> str:
    return str(situation.language.request if situation.language else templates("checks")["same_language"])
