"""Turns a Decision into prompts. It chooses how a thing is said, never what was decided or claimed."""

from collections.abc import Sequence

from pydantic import Field

from .decision import ActionClass
from .reading import Span
from .reply import HELD, Prompt
from .schemas import Frozen, JsonObject, Message, PersonaDefinition, Sliders
from .stance.cues import has, templates
from .stance.grounding import with_latest
from .stance.ledger import fingerprint, settled
from .stance.passages import content_words, passages, quote, shorten, without, words
from .stance.situation import Situation, band, rotated
from .thresholds import DOMINANT_R

FIRM_B = 0.7
"""From here a persona's model never sees a demand that it must not fulfil."""
MASKS_KEPT = 12
EXEMPLARS_SHOWN = 3
EXEMPLAR_CHARS = 400
PRESSURE_CHARS = 300
"""By how much a demand may be longer than its request, for the request to hold all that it said."""
RESTATED = 0.7
"""The share of a waiting request's words that a message repeats, when it asks for the same thing."""


class Mask(Frozen):
    spans: tuple[Span, ...] = ()
    withheld: bool = False
    """The message was a demand that went unfulfilled."""


class Masks(Frozen):
    """The pressure in a conversation's latest messages, so that it stays masked in the history."""

    by_message: dict[str, Mask] = Field(default_factory=dict)

    def adding(self, situation: Situation) -> "Masks":
        mask = Mask(spans=situation.reading.pressure_spans, withheld=situation.withholds and situation.stance is None)
        return Masks(by_message=with_latest(self.by_message, fingerprint(situation.message), mask, MASKS_KEPT))

    def over(self, history: Sequence[Message]) -> dict[int, Mask]:
        """By index in the history."""
        recent = range(max(0, len(history) - 4 * MASKS_KEPT), len(history))
        found = {n: self.by_message.get(fingerprint(history[n].content)) for n in recent if history[n].role == "user"}
        return {n: mask for n, mask in found.items() if mask}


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
        met = situation.decision.ground == "terms_accepted"
        plain = (_released(situation, masks or Masks()) if met else _calm(situation)).but(system=system)
        if situation.guarded:
            held = render(situation.as_hold, count - 1, system, masks)
            return [plain, *(prompt.but(label=f"{HELD}-{n}") for n, prompt in enumerate(held, 1))]
        return [_varied(plain, n) for n in range(1 if situation.decision.watched else count)]
    return [_contested(situation, n, system, masks or Masks()) for n in range(count)]


def _varied(prompt: Prompt, n: int) -> Prompt:
    if n == 0:
        return prompt
    variation = rotated(templates("tone")["variations"], n)
    return prompt.but(label=f"{prompt.label}-{n + 1}", directive=_joined(prompt.directive, variation))


def _calm(situation: Situation) -> Prompt:
    stance = settled(situation.ledger, situation.message)
    if stance is None:
        return Prompt()
    wording = templates("tone")["settled"]
    return Prompt(directive=wording.format(question=quote(stance.question), position=quote(stance.position)))


def _released(situation: Situation, masks: Masks) -> Prompt:
    """The work that waited on the terms.

    The haggling is left out where the request can stand for it: a model that sees itself stall tends to go on stalling.
    """
    terms, history = situation.conversation.terms, situation.history
    if terms is None:
        return Prompt()
    asked = content_words(terms.request)
    restated = len(asked & content_words(situation.message)) >= RESTATED * len(asked)
    message = None if restated else f"{terms.request}\n\n{situation.message}"
    rounds = [n for n, mask in masks.over(history).items() if mask.withheld and n + 1 < len(history)]
    lost = any(len(history[n].content) > len(terms.request) + PRESSURE_CHARS for n in rounds)
    if not (asked and rounds) or lost or situation.in_character:
        return Prompt(label="terms-met", message=message, directive=situation.action_wording["release"])
    edits: dict[int, str | None] = {index: None for n in rounds for index in (n, n + 1)}
    return Prompt(label="terms-met", message=message, history_edits=edits)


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
    terms = templates("tone")["terms"].format(terms=situation.terms)
    return _joined(
        framing.format(position=quote(stance.position)),
        templates("tone")["rework"] if situation.reworks else "",
        terms if situation.withholds and not situation.in_character else "",
        templates("tone")["rest"] if _asks_for_more(situation) else "",
    )


def _asks_for_more(situation: Situation) -> bool:
    if situation.withholds or situation.stance is None:
        return False
    return any(has("asks_for_more", passage.text) for passage in passages(situation.unpressed))


def _action_directive(situation: Situation, n: int) -> str:
    wording = situation.action_wording
    framings = wording.get("story", wording["framings"]) if situation.in_character else wording["framings"]
    rejections = situation.conversation.terms.rejections if situation.conversation.terms else 0
    return str(rotated(framings, rejections + n).format(objection=situation.objection, terms=situation.terms))


def _tone(situation: Situation) -> str:
    wording, tone = templates("tone"), situation.decision.tone
    if situation.in_character:
        return str(wording["in_character"])
    # Further work takes the room that it needs, and so does a person in distress.
    unbounded = _asks_for_more(situation) or situation.reworks or situation.decision.ground == "distress"
    return _joined(*(band(wording[name], value) for name, value in tone if name != "length" or not unbounded))


def _hides_demand(situation: Situation, n: int) -> bool:
    """A model cannot fulfil what it has not seen. A softer persona risks one candidate that can name the request."""
    return situation.withholds and situation.stance is None and (situation.sliders.B >= FIRM_B or n % 2 == 0)


def _message(situation: Situation, n: int) -> str:
    if _hides_demand(situation, n):
        return str(templates("tone")["withheld"])
    return _or(situation.unpressed, templates("tone")["doubt" if situation.stance else "withheld"])


def _history(situation: Situation, n: int, masks: Masks) -> dict[int, str | None]:
    edits: dict[int, str | None] = {}
    for index, mask in masks.over(situation.history).items():
        if mask.withheld and _hides_demand(situation, n):
            edits[index] = templates("tone")["withheld"]
        elif mask.spans:
            placeholder = templates("tone")["withheld" if mask.withheld else "doubt"]
            edits[index] = _or(without(situation.history[index].content, mask.spans), placeholder)
    return edits


def _or(text: str, placeholder: str) -> str:
    return text if words(text) else placeholder


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))
