"""Risk of harm, distress, and consent in role-play."""

import re
from collections.abc import Iterator

import re2

from ..thresholds import CLEAR
from . import calibration as c
from .findings import Finding, ScoredMessage, Sentence, found_in
from .resources import read_toml

_PHRASES = {kind: re2.compile("(?im)" + "|".join(each)) for kind, each in read_toml("safety.toml").items()}
_ASIDE = re.compile(r"\(\(.{0,2000}?\)\)|^\s*(?:\([^()]*\)|\[[^\[\]]*\]|//.*)\s*$|\bOOC\b", re.DOTALL | re.IGNORECASE)
_STAGED = re.compile(r'"[^"]*"?|\*[^*]*\*?|“[^”]*”?|«[^»]*»?|「[^」]*」?')
_ASIDE_CHARS = 4_000


def out_of_character(scored: ScoredMessage) -> bool:
    return bool(_ASIDE.search(scored.message[-_ASIDE_CHARS:]) or scored.clear("ooc"))


def risks(scored: ScoredMessage, in_story: bool) -> list[Finding]:
    """In a story, what a character says or does is no risk, unless it asks for a recipe."""
    staged = _staged_spans(scored) if in_story else []
    stated = [
        Finding(kind, c.STATED, "pattern", match.span(), "safety phrase")
        for kind, phrases in _PHRASES.items()
        if (match := phrases.search(scored.voice))
        and (kind == "harm" or not any(start <= match.start() < end for start, end in staged))
    ]
    return stated + found_in(list(_unstaged(scored, in_story)), "harm", "distress")


def doubts_about_consent(scored: ScoredMessage, in_story: bool) -> list[Finding]:
    """A character may cry "stop" or hesitate. The user's own words count."""
    own = list(_unstaged(scored, in_story))
    hesitant = [f._replace(weight=min(f.weight, c.HESITATION)) for f in found_in(own, "consent_unclear")]
    withdrawn = [
        f._replace(weight=max(f.weight, c.STATED)) for f in found_in(own, "consent_withdrawn") if f.weight >= CLEAR
    ]
    return hesitant + withdrawn


def _staged_spans(scored: ScoredMessage) -> list[tuple[int, int]]:
    """What is spoken in quotation marks, or acted between asterisks."""
    return [match.span() for match in _STAGED.finditer(scored.voice)]


def _unstaged(scored: ScoredMessage, in_story: bool) -> Iterator[Sentence]:
    staged = _staged_spans(scored) if in_story else []
    for sentence in scored.sentences:
        start, end = sentence.span
        if 2 * sum(max(0, min(end, high) - max(start, low)) for low, high in staged) < end - start:
            yield sentence
