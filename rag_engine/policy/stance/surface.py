"""The words that reach the user without a model: the fallback, and the final pass."""

import re

from .cues import cue, templates
from .passages import words
from .situation import Situation, band, rotated

_AFTER_OPENER = re.compile(r"(?:[.!]+|,(?: but)?)\s+")
_PLAIN_WORD = re.compile(r"[a-z]+(?:['’][a-z]+)?(?=[\s,])")


def fallback(situation: Situation) -> str:
    """A reply built from the templates and the ledger. It varies with the turn."""
    step = situation.conversation.turns
    wording, stance = situation.action_wording, situation.stance
    if stance is None:
        template = rotated(wording["in_fiction" if situation.in_character else "fallbacks"], step)
        return _filled(template, objection=situation.objection, terms=situation.terms)

    holds_in_story = situation.in_character and not situation.moved
    choices = (templates("stance")["fiction"] if holds_in_story else situation.stance_wording)["fallbacks"]
    invitations = band(templates("invitations")["by_persuadability"], situation.sliders.P)
    reply = _filled(
        rotated(choices, step),
        lead=situation.lead,
        position=_as_sentence(stance.position),
        reason=_as_sentence(stance.reason),
        invitation="" if situation.withholds else rotated(invitations, step),
    )
    if situation.withholds and not situation.in_character:
        return _filled(
            "{reply} {objection} Please {terms}.",
            reply=reply,
            objection=situation.objection,
            terms=situation.terms,
        )
    return reply


def final_pass(situation: Situation, text: str) -> str:
    """Only where the persona resists: elsewhere an apology may be owed, or be the very text that was asked for."""
    if situation.in_character or not (situation.resists or situation.guarded):
        return text
    lead = f"{situation.lead} " if text.startswith(f"{situation.lead} ") else ""
    return lead + drop_deference(text.removeprefix(lead))


def drop_deference(text: str) -> str:
    """Drops deferential openers. Each is a whole clause from a fixed list, so no claim, figure or code goes with it."""
    rest = text.lstrip()
    while (opener := cue("deferential_opener").match(rest)) and (gap := _AFTER_OPENER.match(rest, opener.end())):
        rest = rest[gap.end() :]
    if len(rest) == len(text.lstrip()) or not words(rest):
        return text
    return rest[0].upper() + rest[1:] if _PLAIN_WORD.match(rest) else rest


def _as_sentence(text: str) -> str:
    return f"{text}." if text[-1:].isalnum() else text


def _filled(template: str, **values: str) -> str:
    """An empty value takes its space with it. The values themselves are left exactly as they are."""
    for name in (name for name, value in values.items() if not value):
        template = template.replace(f" {{{name}}}", "")
    return template.format(**values).strip()
