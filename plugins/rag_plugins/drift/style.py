"""How a text sounds, whatever it is about, as named markers in 0..1."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from rag_engine.policy.schemas import clip
from rag_engine.policy.stance.cues import cue
from rag_engine.policy.stance.passages import passages, words

from . import thresholds as t
from .cues import CUES
from .identity import Identity

Markers = dict[str, float]

_HABITS = {
    "warmth": cue("warm"),
    "hedging": cue("hedges"),
    "apology": cue("apologises"),
    "service": CUES["service"],
    "slang": CUES["slang"],
}


def prose(text: str) -> list[str]:
    """The sentences. Code says nothing about who is speaking."""
    return [passage.text for passage in passages(text) if not passage.code]


def style_of(sentences: Sequence[str]) -> Markers:
    said = words(" ".join(sentences))
    if not said:
        return {}
    return {
        "sentence_length": clip(len(said) / len(sentences) / t.LONG_SENTENCE_WORDS),
        "long_words": clip(fmean(len(word) >= t.LONG_WORD_LETTERS for word in said) / t.LONG_WORD_SHARE),
        **{name: fmean(bool(habit.search(text)) for text in sentences) for name, habit in _HABITS.items()},
    }


def expected_style(identity: Identity, learned: Markers) -> Markers:
    """From the owner's samples, else from the persona's first replies, else the little that its L slider implies."""
    if samples := identity.section.voice_samples:
        return average([style_of(prose(sample)) for sample in samples])
    if learned:
        return learned
    if identity.borrowed:
        return {"service": 0.0}
    warmth = identity.persona.sliders.L
    implied = {"sentence_length": 0.3 + 0.3 * warmth, "hedging": 0.2 * warmth, "apology": 0.0}
    return implied | ({"service": 0.0} if identity.fiction else {"slang": 0.0})


def average(many: Sequence[Mapping[str, float]]) -> Markers:
    names = dict.fromkeys(name for markers in many for name in markers)
    return {name: fmean(markers[name] for markers in many if name in markers) for name in names}


def distance(first: Mapping[str, float], second: Mapping[str, float], tolerance: float) -> float:
    """In 0..1. One marker at the far end of its range gives a half, and four give the whole."""
    beyond = [max(0.0, abs(value - second[name]) - tolerance) for name, value in first.items() if name in second]
    return clip(math.hypot(*beyond) / (1 - tolerance) / 2)
