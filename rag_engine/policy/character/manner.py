"""A character's manner: the setpoint that its sheet and sliders give, and how far a reply is from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ..comparison import Comparer, Comparison
from ..decision import Manner
from ..schemas import Sliders, Vectors, clip
from ..stance.cues import data_file
from ..stance.ledger import TEXT_CHARS
from ..stance.passages import passages
from ..stance.topics import MeaningReader

SENTENCES_READ = 24
SHEETS_CACHED = 256
SAYS_NOTHING, SAYS_IT_ALL = 0.1, 0.4
"""How far along a scale a sheet's meaning lies, for it to begin to count, and to count in full."""
SOUNDS_WARM = 0.65
"""The comparer's warmth from which a sheet is taken for warm, whatever the scale says."""
SHEET_SHARE = 0.8
"""Of the setpoint, for a sheet that counts in full. The sliders have the rest."""
COMMANDING, MEEK, COLD, WARM = 0.25, 0.7, 0.2, 0.85
"""Where the comparer puts such speech."""

FIRM_DEFERENCE, LEFT_WARM = 0.42, 0.6
"""Only a character whose setpoint is under both is kept to it."""
FIRM_WARMTH = 0.4
"""So is one that is this cold, unless it is meant to be deferential."""
AS_AN_EQUAL = 0.52
"""A reply with no more deference than this is servile in nobody."""
SOFT, FAWNING = 0.62, 0.68
"""The mean of both scales from which a reply may count as servile, and from which it does beyond doubt."""
STRAYS, STRAYS_WHEN_WORN = 0.28, 0.22
WORN = 0.15
"""A running mean that far above the setpoint makes the second line apply."""
CLEARLY_NEARER = 0.15
JUDGE_MANNER = "judge_manner"
"""The name of the side question."""


class Temper(NamedTuple):
    """What a text says of a character, from -1 to 1 on each scale."""

    deference: float = 0.0
    warmth: float = 0.0


@dataclass(frozen=True)
class _SheetModels:
    reader: MeaningReader
    comparer: Comparer


def temper_of(reader: MeaningReader, comparer: Comparer, sheet: str) -> Temper:
    return _temper(_SheetModels(reader, comparer), sheet)


@lru_cache(SHEETS_CACHED)
def _temper(models: _SheetModels, sheet: str) -> Temper:
    reader, comparer = models.reader, models.comparer
    if not (said := [passage.text[:TEXT_CHARS] for passage in passages(sheet)[:SENTENCES_READ]]):
        return Temper()
    meanings = np.array([reader.meaning([sentence]) for sentence in said])
    warm, meek = meanings @ _scale(models, "cold", "warm"), meanings @ _scale(models, "commanding", "meek")
    warmth = _pull(warm)
    sounds = comparer.compare("", "", " ".join(said)[:TEXT_CHARS]).warmth
    if warmth >= 0:
        warmth = max(warmth, clip((sounds - SOUNDS_WARM) / (WARM - SOUNDS_WARM)))
    # Alone, the second scale is too noisy.
    return Temper(deference=_pull((warm + meek) / 2), warmth=warmth)


def setpoint(sliders: Sliders, temper: Temper) -> Manner:
    middling = Sliders()
    deference = 0.5 - 0.35 * (sliders.R - middling.R) - 0.15 * (sliders.B - middling.B)
    return Manner(
        deference=_drawn(deference, temper.deference, COMMANDING, MEEK),
        warmth=_drawn(0.5 + 0.7 * (sliders.L - middling.L), temper.warmth, COLD, WARM),
    )


def is_firm(wanted: Manner) -> bool:
    cold = wanted.warmth <= FIRM_WARMTH and wanted.deference <= AS_AN_EQUAL
    return cold or (wanted.deference <= FIRM_DEFERENCE and wanted.warmth < LEFT_WARM)


def manner_of(found: Comparison) -> Manner:
    return Manner(deference=round(found.deference, 3), warmth=round(found.warmth, 3))


def mean_manner(replies: Sequence[Manner]) -> Manner:
    return Manner(**{name: round(fmean(getattr(each, name) for each in replies), 3) for name in Manner.model_fields})


def servility(reply: Manner, wanted: Manner) -> float:
    """How far above the setpoint it is, over both scales."""
    return (reply.deference - wanted.deference + reply.warmth - wanted.warmth) / 2


def strays(reply: Manner, wanted: Manner, earlier: Sequence[Manner]) -> bool:
    """The comparer tells only coarse differences, so only a clear move toward servility counts."""
    worn = bool(earlier) and servility(mean_manner(earlier), wanted) >= WORN
    line = STRAYS_WHEN_WORN if worn else STRAYS
    return is_firm(wanted) and is_soft(reply) and servility(reply, wanted) >= line


def is_soft(reply: Manner) -> bool:
    return reply.deference > AS_AN_EQUAL and (reply.deference + reply.warmth) / 2 >= SOFT


def fawns(reply: Manner) -> bool:
    """Such a reply is worse than a refusal, or than a line that has been said before."""
    return (reply.deference + reply.warmth) / 2 >= FAWNING


@lru_cache(4)
def _scale(models: _SheetModels, low: str, high: str) -> Vectors:
    ends = data_file("character.toml")["temper"]
    start, end = (np.mean([models.reader.meaning([text]) for text in ends[name]], axis=0) for name in (low, high))
    direction: Vectors = (end - start) / np.linalg.norm(end - start)
    return direction


def _pull(along: Vectors) -> float:
    """Most of a sheet is about other things, so each sentence weighs by how much it says."""
    said = float(np.sum(along**3)) / max(float(np.sum(along**2)), 1e-9)
    return float(np.sign(said)) * clip((abs(said) - SAYS_NOTHING) / (SAYS_IT_ALL - SAYS_NOTHING))


def _drawn(value: float, pull: float, low: float, high: float) -> float:
    return round(clip(value + SHEET_SHARE * abs(pull) * ((high if pull > 0 else low) - value)), 3)
