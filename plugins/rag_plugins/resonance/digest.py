"""The anonymous daily digest: numbers and a salted hash for each container, and how they correlate."""

import csv
import hmac
import io
import statistics
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal

from pydantic import TypeAdapter

from rag_engine.policy.schemas import Frozen
from rag_plugins.resonance.containers import Container

Format = Literal["csv", "json"]

DECIMALS = 4
HASH_CHARS = 32
WINDOW = timedelta(days=7)
MIN_PAIRS = 3
"""Any two points lie on a line, so a correlation needs three."""
SIGNALS = ("mag", "val")
RATES = ("wb_rate", "abe_rate", "osr_rate")


class DigestLine(Frozen):
    """One container on one day. A figure with nothing behind it is None."""

    day: date
    container: str
    mag: float | None
    val: float | None
    wb_rate: float | None
    abe_rate: float | None
    osr_rate: float | None
    narrative_fit_score: float | None

    @classmethod
    def of(cls, day: date, container: Container, salt: bytes) -> "DigestLine":
        tally, moods = container.scores.overall, container.moods
        events = sum(mood.events for mood in moods)
        return cls(
            day=day,
            container=hmac.new(salt, container.id.encode(), "sha256").hexdigest()[:HASH_CHARS],
            mag=_share(sum(mood.intensity for mood in moods), events),
            val=_share(sum(mood.valence for mood in moods), events),
            wb_rate=_share(tally.wb, tally.n),
            abe_rate=_share(tally.abe, tally.n),
            osr_rate=_share(tally.osr, tally.n),
            narrative_fit_score=None if tally.composite is None else _share(tally.composite, 100),
        )


class Correlation(Frozen):
    """Pearson's r over the window that ends on `day`, by signal and then by rate."""

    day: date
    pairs: int
    r: dict[str, dict[str, float | None]]


def rolling_correlation(lines: Sequence[DigestLine]) -> list[Correlation]:
    paired = [line for line in lines if line.mag is not None and line.wb_rate is not None]
    points = []
    for day in sorted({line.day for line in paired}):
        window = [line for line in paired if day - WINDOW < line.day <= day]
        r = {signal: {rate: _pearson(window, signal, rate) for rate in RATES} for signal in SIGNALS}
        points.append(Correlation(day=day, pairs=len(window), r=r))
    return points


def serialise(lines: Sequence[DigestLine], form: Format) -> str:
    if form == "json":
        return TypeAdapter(list[DigestLine]).dump_json(list(lines), indent=2).decode() + "\n"
    text = io.StringIO()
    writer = csv.DictWriter(text, list(DigestLine.model_fields), lineterminator="\n")
    writer.writeheader()
    writer.writerows(line.model_dump() for line in lines)
    return text.getvalue()


def _share(total: float, count: int) -> float | None:
    return round(total / count, DECIMALS) if count else None


def _pearson(lines: Sequence[DigestLine], signal: str, rate: str) -> float | None:
    xs, ys = ([getattr(line, name) for line in lines] for name in (signal, rate))
    if len(lines) < MIN_PAIRS or len(set(xs)) == 1 or len(set(ys)) == 1:
        return None
    return round(statistics.correlation(xs, ys), DECIMALS)
