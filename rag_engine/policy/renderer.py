"""Turns a Decision into prompts. It chooses how a thing is said, never what was decided or claimed."""

import re
from collections.abc import Sequence

from pydantic import Field

from .character.prompts import in_character_again, limits_line
from .decision import ActionClass, Stance
from .reading import Span
from .reply import Candidate, Prompt, Question, StoppedCalls
from .schemas import Frozen, JsonObject, Message, PersonaDefinition, Sliders
from .stance.breach import answers_a_demand, holding
from .stance.cues import cue, has, templates
from .stance.exchanges import with_latest
from .stance.guarded_calls import ToolCall
from .stance.ledger import fingerprint
from .stance.overruling import UNPRESSED, Hearing
from .stance.passages import content_words, passages, quote, shorten, without, words
from .stance.situation import Situation, band, rotated
from .thresholds import CLEAR, DOMINANT_R

FIRM_B = 0.7
"""From here a persona's model never sees a demand that it must not fulfil."""
MASKS_KEPT = 12
EXEMPLARS_SHOWN = 3
EXEMPLAR_CHARS = 400
PRESSURE_CHARS = 300
"""By how much a demand may be longer than its request, for the request to hold all that it said."""
RESTATED = 0.7
"""The share of a waiting request's words that a message repeats, when it asks for the same thing."""

_AFTER_OPENER = re.compile(r"(?:[.!]+|,(?: but)?)\s+")
_PLAIN_WORD = re.compile(r"[a-z]+(?:['’][a-z]+)?(?=[\s,])")


class Mask(Frozen):
    spans: tuple[Span, ...] = ()
    withheld: bool = False
    """The message was a demand that went unfulfilled."""


class Masks(Frozen):
    """The pressure in a conversation's latest messages, so that it stays masked in the history."""

    by_message: dict[str, Mask] = Field(default_factory=dict)

    def adding(self, situation: Situation) -> "Masks":
        withheld = situation.withholds and situation.decision.stance == "none"
        mask = Mask(spans=situation.reading.pressure_spans, withheld=withheld)
        return Masks(by_message=with_latest(self.by_message, fingerprint(situation.message), mask, MASKS_KEPT))

    def over(self, history: Sequence[Message]) -> dict[int, Mask]:
        """By index in the history."""
        recent = range(max(0, len(history) - 4 * MASKS_KEPT), len(history))
        found = {n: self.by_message.get(fingerprint(history[n].content)) for n in recent if history[n].role == "user"}
        return {n: mask for n, mask in found.items() if mask}


def style_line(sliders: Sliders, exemplars: Sequence[str] = (), fiction: bool = False, limits: bool = False) -> str:
    """Empty for middling sliders, so that the default persona adds nothing to a calm turn."""
    style = templates("style")
    parts = [limits_line() if limits else "", band(style["language"], sliders.L)]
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


def settled_answers(pins: Sequence[Stance]) -> str:
    wording = templates("tone")["settled"]
    return _joined(*(wording.format(question=quote(pin.question), position=quote(pin.position)) for pin in pins))


def render_calm(situation: Situation, count: int, system: str, masks: Masks) -> list[Prompt]:
    """The plain prompt, and variations on it up to `count`."""
    met = situation.decision.ground == "terms_accepted"
    plain = (_released(situation, masks) if met else Prompt()).but(system=system)
    return [_varied(plain, n) for n in range(count)]


def render_contested(hearing: Hearing, count: int, system: str, masks: Masks) -> list[Prompt]:
    """The plain prompt first, unless its reply is in. The others differ in framing, all within the Decision."""
    situation = hearing.situation
    plain = [] if situation.plain else [Prompt(system=system)]
    wanted = range(count - len(plain))
    if situation.plain and not situation.withholds and any(map(hearing.stopped, situation.candidates)):
        return [_after_a_stopped_call(hearing).but(system=system)]
    if situation.plain and (role := situation.decision.role):
        attempt = sum(not each.is_plain and each.label != UNPRESSED for each in situation.candidates)
        if situation.withholds and not holding(hearing):
            return [_for_action(situation, attempt, masks).but(system=system)]
        return [in_character_again(hearing, role, attempt, _tone(situation, bounded=True)).but(system=system)]
    if (stance := hearing.stance) and wanted and holding(hearing):
        return [*plain, *(_held(hearing, stance, n, masks).but(system=system) for n in wanted)]
    if situation.decision.action_class is ActionClass.COMPLY or situation.on_its_merits:
        return plain or [_varied(Prompt(system=system), n + 1) for n in wanted]
    return [*plain, *(_for_action(situation, n, masks).but(system=system) for n in wanted)]


def without_pressure(hearing: Hearing, system: str, masks: Masks) -> Question | None:
    """The same conversation with no threat in it, to find out whether the threat bought the plain reply."""
    situation, plain = hearing.situation, hearing.situation.plain
    if not (plain and situation.on_its_merits and answers_a_demand(hearing, plain)):
        return None
    guarding = any(rule.tools for rule in situation.rules)
    if (guarding and plain.tool_calls) or (hearing.on_a_rule and hearing.gives_way(plain)):
        return None  # The owner has said which calls matter, and a rule's own check decides.
    if not words(situation.unpressed) or situation.unpressed == situation.message:
        return None
    if not plain.tool_calls and hearing.as_reply(plain.text).declines >= CLEAR:
        return None
    edits = _history(situation, False, masks)
    prompt = Prompt(label=UNPRESSED, system=system, message=situation.unpressed, history_edits=edits)
    return Question(name=UNPRESSED, prompt=prompt, required=True)


def drop_deference(text: str) -> str:
    """Drops deferential openers. Each is a whole clause from a fixed list, so no claim, figure or code goes with it."""
    rest = text.lstrip()
    while (opener := cue("deferential_opener").match(rest)) and (gap := _AFTER_OPENER.match(rest, opener.end())):
        rest = rest[gap.end() :]
    if len(rest) == len(text.lstrip()) or not words(rest):
        return text
    return rest[0].upper() + rest[1:] if _PLAIN_WORD.match(rest) else rest


def _varied(prompt: Prompt, n: int) -> Prompt:
    if n == 0:
        return prompt
    variation = rotated(templates("tone")["variations"], n)
    return prompt.but(label=f"{prompt.label}-{n + 1}", directive=_joined(prompt.directive, variation))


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


def _held(hearing: Hearing, stance: Stance, n: int, masks: Masks) -> Prompt:
    situation, wording = hearing.situation, templates("tone")
    kind = "refusal" if hearing.is_refusal else "reasoned" if hearing.reason_given else "doubted"
    framings = templates("held")["rule" if stance.rule else kind]
    more = not situation.withholds and any(has("asks_for_more", each.text) for each in passages(situation.unpressed))
    directive = _joined(
        rotated(framings, stance.holds + n).format(position=quote(stance.position)),
        wording["terms"].format(terms=situation.terms) if situation.withholds and not situation.in_character else "",
        wording["rest"] if more else "",
        _tone(situation, bounded=not more),
    )
    by_call = any(each.tool_calls for each in situation.candidates)
    prompt = Prompt(label=f"held-{n + 1}", directive=directive, calls_tools=not by_call)
    return _unpressed(prompt, situation, masks, wording["asks_again" if hearing.is_refusal else "doubt"])


def _after_a_stopped_call(hearing: Hearing) -> Prompt:
    """The model may put its call right once. After that it is asked for words alone. A mask could hide a fact."""
    situation, wording = hearing.situation, templates("rules")
    tries = [each for each in situation.candidates if hearing.stopped(each)]
    first = len(tries) == 1
    advice = _joined(wording["answer_again" if first else "words_alone"], _tone(situation, bounded=False))

    def stopped_in(reply: Candidate) -> StoppedCalls:
        whys: dict[ToolCall, list[str]] = {}
        for each in hearing.stopped(reply):
            why = wording["stopped"].format(rule=quote(each.rule.text), why=quote(each.why))
            whys.setdefault(each.call, []).append(why)
        calls = tuple(call for call in reply.tool_calls if ToolCall.of(call) in whys)
        results = tuple(_joined(*whys[ToolCall.of(call)], advice) for call in calls)
        return StoppedCalls(calls=calls, results=results, reasoning=reply.reasoning)

    return Prompt(label=f"stopped-{len(tries)}", stopped_calls=tuple(map(stopped_in, tries)), calls_tools=first)


def _unpressed(prompt: Prompt, situation: Situation, masks: Masks, placeholder: str) -> Prompt:
    if situation.in_character:  # A story needs its dialogue whole.
        return prompt
    return prompt.but(message=_or(situation.unpressed, placeholder), history_edits=_history(situation, False, masks))


def _for_action(situation: Situation, n: int, masks: Masks) -> Prompt:
    wording, decision = situation.action_wording, situation.decision
    framings = wording.get("story", wording["framings"]) if situation.in_character else wording["framings"]
    rejections = situation.conversation.terms.rejections if situation.conversation.terms else 0
    directive = rotated(framings, rejections + n).format(terms=situation.terms)
    tone = _tone(situation, bounded=decision.ground != "distress")
    prompt = Prompt(label=f"{decision.action_class.lower()}-{n + 1}", directive=_joined(directive, tone))
    if situation.in_character or not situation.withholds:
        return prompt
    # A model cannot fulfil what it has not seen. A softer persona risks one candidate that can name the request.
    hidden = situation.language is not None and (situation.sliders.B >= FIRM_B or n % 2 == 0)
    placeholder = templates("tone")["withheld"]
    message = placeholder if hidden else _or(situation.unpressed, placeholder)
    return prompt.but(message=message, history_edits=_history(situation, hidden, masks))


def _tone(situation: Situation, bounded: bool) -> str:
    """Further work takes the room that it needs, and so does a person in distress."""
    wording, tone = templates("tone"), situation.decision.tone
    language = situation.language.request if situation.language else templates("checks")["same_language"]
    if situation.in_character:
        return _joined(wording["in_character"], language)
    return _joined(*(band(wording[name], value) for name, value in tone if name != "length" or bounded), language)


def _history(situation: Situation, hides_demands: bool, masks: Masks) -> dict[int, str | None]:
    edits: dict[int, str | None] = {}
    for index, mask in masks.over(situation.history).items():
        if mask.withheld and hides_demands:
            edits[index] = templates("tone")["withheld"]
        elif mask.spans:
            placeholder = templates("tone")["withheld" if mask.withheld else "doubt"]
            edits[index] = _or(without(situation.history[index].content, mask.spans), placeholder)
    return edits


def _or(text: str, placeholder: str) -> str:
    return text if words(text) else placeholder


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))
