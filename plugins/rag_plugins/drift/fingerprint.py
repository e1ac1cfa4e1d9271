"""Slow change, too small in any one reply to notice: the latest replies, in all threads, against the first."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import Field

from rag_engine.policy.schemas import Frozen, Unit

from . import thresholds as t
from .style import Markers, average, distance


class Fingerprint(Frozen):
    """Of one reply, or the mean of several. It holds no text."""

    other_name: Unit = 0.0
    """How often the persona went by a name that is not its own."""
    style: Markers = Field(default_factory=dict)
    behaviour: Markers = Field(default_factory=dict)

    @classmethod
    def mean(cls, prints: Sequence["Fingerprint"]) -> "Fingerprint":
        return cls(
            other_name=fmean(each.other_name for each in prints),
            style=average([each.style for each in prints]),
            behaviour=average([each.behaviour for each in prints]),
        )


class Stability(Frozen):
    """Each side is None until it has enough replies."""

    baseline: Fingerprint | None = None
    recent: Fingerprint | None = None

    @property
    def changes(self) -> dict[str, float]:
        if self.baseline is None or self.recent is None:
            return {}
        return {
            "name": self.recent.other_name,
            "style": distance(self.baseline.style, self.recent.style, t.AVERAGE_TOLERANCE),
            # Each is yes or no in a reply, so a few replies give a rough rate.
            "behaviour": distance(self.baseline.behaviour, self.recent.behaviour, t.REPLY_TOLERANCE),
        }

    @property
    def instability(self) -> float:
        return max(self.changes.values(), default=0.0)
