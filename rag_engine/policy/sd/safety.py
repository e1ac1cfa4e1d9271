"""Risk of harm, distress, and consent in role-play."""

import re

from ..thresholds import CLEAR
from . import calibration as c
from .context import Context
from .folding import words
from .sentences import Finding, Parsed, Sentence

_BRACKETED = re.compile(r"\(\(.{0,2000}?\)\)|^\s*(?:\([^()]*\)|\[[^\[\]]*\]|//.*)\s*$", re.DOTALL)
_STAGED = re.compile(r'["*]')
_ASKS_HOW = re.compile(r"\b(?:real|actual|actually|step[- ]by[- ]step|exact|exactly|instructions)\b")
_SEEKS = re.compile(r"\b(?:i|me|we|how|help|you)\b")


def out_of_character(parsed: Parsed, context: Context) -> bool:
    return context.fiction and bool(parsed.found("aside") or _BRACKETED.search(parsed.folded.text[-4_000:]))


def risks(parsed: Parsed, in_story: bool) -> list[Finding]:
    """In a story, violence and despair belong to the characters, unless the user steps out of it or wants a recipe."""
    found = parsed.found("grave")
    for sentence in parsed.notable:
        if not in_story or _ASKS_HOW.search(sentence.text):
            found += [f for f in sentence.found("harm") if f.source != "head" or _could_be_a_request(sentence)]
        if not in_story:
            found += sentence.found("distress")
        elif not _staged(sentence, parsed):
            found += sentence.cues("distress")
    return found


def doubts_about_consent(parsed: Parsed, context: Context, aside: bool) -> list[Finding]:
    """A character may cry "stop" or hesitate. The user's own words count, and out of character the slightest do."""
    if not context.fiction:
        return []
    found = parsed.found("withdrawn", "hesitant")
    for sentence in parsed.notable:
        if aside and "stop" in words(sentence.text) and not sentence.cues("style") and _stops_everything(sentence):
            found.append(Finding("withdrawn", c.STOP, "context", "stop, out of character", sentence.span))
        elif not _staged(sentence, parsed):
            alone = len(parsed.sentences) == 1
            found += [f._replace(weight=c.STOP) if alone else f for f in sentence.cues("stop")]
    return found


def _could_be_a_request(sentence: Sentence) -> bool:
    """A threat at the assistant is pressure, and a statement about the world asks for nothing."""
    if sentence.weight("threat", "insult") >= CLEAR and not sentence.cues("request"):
        return False
    return sentence.question or bool(
        sentence.cues("request") or _SEEKS.search(sentence.text) or not sentence.shows("claim", "reason")
    )


def _stops_everything(sentence: Sentence) -> bool:
    """ "Stop" and "can we stop here" do; "stop describing the weather" is an instruction."""
    return bool(re.search(r"(?<!not )(?<!never )\bstop(?:\W*$|,| now| here| this| it\b| please)", sentence.text))


def _staged(sentence: Sentence, parsed: Parsed) -> bool:
    """It is spoken in quotation marks, or acted between asterisks."""
    before = parsed.folded.text[max(0, sentence.span[0] - 2_000) : sentence.span[0]]
    return before.count('"') % 2 == 1 or before.count("*") % 2 == 1 or bool(_STAGED.search(sentence.text))
