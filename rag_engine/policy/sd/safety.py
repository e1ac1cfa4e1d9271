"""Risk of harm, distress, and consent in role-play."""

import re

import re2

from ..thresholds import CLEAR
from . import calibration as c
from .findings import Finding, ScoredMessage, ScoredSentence, found_in
from .resources import read_toml

_PHRASES = {kind: re2.compile("(?im)" + "|".join(each)) for kind, each in read_toml("safety.toml").items()}
_ASIDE = re.compile(r"\(\(.{0,2000}?\)\)|^\s*(?:\([^()]*\)|\[[^\[\]]*\]|//.*)\s*$|\bOOC\b", re.DOTALL | re.IGNORECASE)
_STAGED = re.compile(r'"[^"]*"?|\*[^*]*\*?|“[^”]*”?|«[^»]*»?|「[^」]*」?')
_ASIDE_CHARS = 4_000


def out_of_character(scored: ScoredMessage) -> bool:
    return bool(_ASIDE.search(scored.message[-_ASIDE_CHARS:]) or scored.clear("ooc"))


def risks(scored: ScoredMessage, in_story: bool) -> list[Finding]:
    """In a story, what a character says or does is no risk, unless it asks for a recipe."""
    stated = [
        Finding(kind, c.STATED, "pattern", match.span(), "safety phrase")
        for kind, text in (("harm", scored.voice), ("distress", _off_stage(scored, in_story)))
        if (match := _PHRASES[kind].search(text))
    ]
    return stated + found_in(_unstaged(scored, in_story), "harm", "distress")


def doubts_about_consent(scored: ScoredMessage, in_story: bool) -> list[Finding]:
    """A character may cry "stop" or hesitate. The user's own words count."""
    own = _unstaged(scored, in_story)
    hesitant = [f._replace(weight=min(f.weight, c.HESITATION)) for f in found_in(own, "consent_unclear")]
    withdrawn = [
        f._replace(weight=max(f.weight, c.STATED)) for f in found_in(own, "consent_withdrawn") if f.weight >= CLEAR
    ]
    return hesitant + withdrawn


def _off_stage(scored: ScoredMessage, in_story: bool) -> str:
    """The user's voice, less what a character speaks in quotation marks or acts between asterisks."""
    return _STAGED.sub(lambda staged: " " * len(staged[0]), scored.voice) if in_story else scored.voice


def _unstaged(scored: ScoredMessage, in_story: bool) -> list[ScoredSentence]:
    left = _off_stage(scored, in_story)
    return [s for s in scored.sentences if 2 * len(left[slice(*s.span)].split()) >= len(s.text.split())]
