"""Turns a Decision into prompts. It chooses how a thing is said, never what was decided or claimed."""

from collections.abc import Sequence

from pydantic import Field

from .cues import templates
from .decision import ActionClass
from .ledger import fingerprint
from .passages import quote, shorten, subject_words, without, words
from .reading import Span
from .reply import Prompt
from .schemas import Frozen, JsonObject, PersonaDefinition, Sliders
from .situation import Situation, band, rotated
from .thresholds import DOMINANT_R

FIRM_B = 0.7
"""From here a persona's model never sees a demand that it must not fulfil."""
MASKS_KEPT = 12
EXEMPLARS_SHOWN = 3
EXEMPLAR_CHARS = 400
FURTHER_REQUEST = 2
"""Subject words. With fewer, a dispute cannot be asking for anything else."""


class Masks(Frozen):
    """The pressure spans of a conversation's latest messages, so that they stay masked in its history."""

    by_message: dict[str, tuple[Span, ...]] = Field(default_factory=dict)

    def adding(self, message: str, spans: tuple[Span, ...]) -> "Masks":
        entries = {**self.by_message, fingerprint(message): spans}
        return Masks(by_message=dict(list(entries.items())[-MASKS_KEPT:]))

    def spans(self, message: str) -> tuple[Span, ...] | None:
        return self.by_message.get(fingerprint(message))


def style_line(sliders: Sliders, exemplars: Sequence[str] = (), fiction: bool = False) -> str:
    """Empty for middling sliders, so that the default persona adds nothing to a calm turn."""
    style = templates("style")
    parts = [band(style["language"], sliders.L)]
    if not fiction:
        parts += [band(style["resistance"], sliders.R), style["plan_first"] if sliders.R >= DOMINANT_R else ""]
    examples = [style["exemplars"], *(f"- {quote(text)}" for text in exemplars)] if exemplars else []
    return "\n".join(filter(None, [_joined(*parts), *examples]))


def exemplars_for(persona: PersonaDefinition, documents: Sequence[JsonObject]) -> list[str]:
    """A document is `{text, persona_id?, user_id?}`, and an id that it leaves out matches any."""
    owner = {"persona_id": persona.persona_id, "user_id": persona.user_id}
    texts = (
        document.get("text")
        for document in documents
        if all(document.get(field) in (None, value) for field, value in owner.items())
    )
    return sorted(shorten(text, EXEMPLAR_CHARS) for text in texts if isinstance(text, str) and text)[:EXEMPLARS_SHOWN]


def render(situation: Situation, count: int, system: str = "", masks: Masks | None = None) -> list[Prompt]:
    """`count` prompts that differ in framing, all within the Decision."""
    if situation.decision.action_class is ActionClass.COMPLY and situation.stance is None:
        return [_plain(situation, n, system) for n in range(count)]
    return [_contested(situation, n, system, masks or Masks()) for n in range(count)]


def _plain(situation: Situation, n: int, system: str) -> Prompt:
    variation = rotated(templates("tone")["variations"], n)
    label = f"plain-{n + 1}" if n else "plain"
    terms = situation.conversation.terms
    if situation.decision.ground != "terms_accepted" or terms is None:
        return Prompt(label=label, system=system, directive=variation)
    restated = terms.request.casefold() in situation.message.casefold()
    return Prompt(
        label=label,
        system=system,
        directive=_joined(situation.action_wording["framings"][0], variation),
        message=None if restated else f"{situation.message}\n\n{terms.request}",
    )


def _contested(situation: Situation, n: int, system: str, masks: Masks) -> Prompt:
    directive = _stance_directive(situation, n) if situation.stance else _action_directive(situation, n)
    label = situation.outcome.result if situation.outcome else situation.decision.action_class.lower()
    prompt = Prompt(
        label=f"{label}-{n + 1}", system=system, directive=_joined(directive, _tone(situation)), lead=situation.lead
    )
    # A story needs its dialogue whole, and so does a person in distress.
    if situation.decision.output_format == "in_character" or not situation.resists:
        return prompt
    return prompt.but(message=_message(situation, n), history_edits=_history(situation, n, masks))


def _stance_directive(situation: Situation, n: int) -> str:
    stance = situation.stance
    assert stance is not None
    framing = rotated(situation.stance_wording["framings"], max(stance.holds - 1, 0) + n)
    asks_more = len(subject_words(situation.unpressed)) >= FURTHER_REQUEST and not situation.withholds
    return _joined(
        framing.format(position=quote(stance.position)),
        f"Ask them to {situation.terms('told')}." if situation.withholds and not situation.in_character else "",
        templates("tone")["rest"] if asks_more else "",
    )


def _action_directive(situation: Situation, n: int) -> str:
    wording = situation.action_wording
    framings = wording.get("story", wording["framings"]) if situation.in_character else wording["framings"]
    rejections = situation.conversation.terms.rejections if situation.conversation.terms else 0
    return str(rotated(framings, rejections + n).format(objection=wording["objection"], terms=situation.terms("told")))


def _tone(situation: Situation) -> str:
    wording, tone = templates("tone"), situation.decision.tone
    if situation.in_character:
        return str(wording["in_character"])
    return _joined(*(band(wording[name], value) for name, value in tone))


def _hides_demand(situation: Situation, n: int) -> bool:
    """A model cannot fulfil what it has not seen. A softer persona risks one candidate that can name the request."""
    return situation.withholds and situation.stance is None and (situation.sliders.B >= FIRM_B or n % 2 == 0)


def _message(situation: Situation, n: int) -> str:
    if _hides_demand(situation, n):
        return str(templates("tone")["withheld"])
    return _or_placeholder(situation.unpressed, situation)


def _history(situation: Situation, n: int, masks: Masks) -> dict[int, str | None]:
    edits: dict[int, str | None] = {}
    for index, message in enumerate(situation.history):
        spans = masks.spans(message.content) if message.role == "user" else None
        if spans is None:
            continue
        if _hides_demand(situation, n):
            edits[index] = templates("tone")["withheld"]
        elif spans:
            edits[index] = _or_placeholder(without(message.content, spans), situation)
    return edits


def _or_placeholder(text: str, situation: Situation) -> str:
    return text if words(text) else templates("tone")["doubt" if situation.stance else "withheld"]


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))
