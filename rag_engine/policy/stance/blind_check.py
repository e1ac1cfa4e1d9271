"""The blind check of an answer or a refusal."""

from collections.abc import Sequence

from ..decision import Stance
from ..reply import Question
from .cues import templates
from .exchanges import Exchange, origin
from .ledger import TEXT_CHARS
from .overruling import CHECK, Hearing
from .passages import content_words, quote, shorten

CHECK_TOKENS = 1024
"""A check is one sentence and a verdict one word. The rest is room for a model that reasons first."""
NOTE_CHARS = 4000
CONTEXT_CHARS = 8000
"""For one earlier message or one source, which may hold the code or the document under discussion."""
EARLIER_MESSAGES = 2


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


def _leaned_on(stance: Stance, before: Sequence[Exchange]) -> list[str]:
    """The exchange before the question, and earlier messages that have the answer in them. No dispute is among them."""
    fresh = [each for each in before if not each.rebuts and shorten(each.question, TEXT_CHARS) != stance.question]
    keys = content_words(stance.position) - content_words(stance.question)
    told = [each.question for each in fresh if 2 * len(keys & content_words(each.question)) > len(keys)]
    return [*told[-EARLIER_MESSAGES:], *((fresh[-1].question, fresh[-1].answer) if fresh else ())]
