"""Answers, and the figures that they add up to."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import computed_field

from rag_engine.policy.schemas import Frozen
from rag_plugins.resonance.probes import PRIORITY
from rag_plugins.resonance.wording import Answer, Checkpoint

Outcome = Literal["WB", "ABE", "OSR"]
"""Within boundary, at boundary edge, outside symbolic range: it landed, partly landed, or missed."""

OUTCOMES: dict[Answer, Outcome] = {"yes": "WB", "maybe": "ABE", "no": "OSR", "unclear": "OSR"}
MIN_COMPOSITE_ANSWERS = 6
MAX_NOTE_CHARS = 2000


class Response(Frozen):
    """A user's answer to one probe."""

    id: str
    """The probe's."""
    checkpoint: Checkpoint
    answer: Answer
    note: str = ""
    created_at: datetime

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.answer]


class Tally(Frozen):
    n: int = 0
    wb: int = 0
    abe: int = 0
    osr: int = 0
    unclear: int = 0
    accuracy: float | None = None
    clarity: float | None = None
    composite: float | None = None
    """The mean of accuracy and clarity, once there are enough answers."""

    @classmethod
    def of(cls, responses: Sequence[Response]) -> "Tally":
        if not (n := len(responses)):
            return cls()
        outcomes = Counter(response.outcome for response in responses)
        unclear = sum(response.answer == "unclear" for response in responses)
        accuracy = 100 * (outcomes["WB"] + 0.5 * outcomes["ABE"]) / n
        clarity = 100 * (n - unclear) / n
        return cls(
            n=n,
            wb=outcomes["WB"],
            abe=outcomes["ABE"],
            osr=outcomes["OSR"],
            unclear=unclear,
            accuracy=accuracy,
            clarity=clarity,
            composite=(accuracy + clarity) / 2 if n >= MIN_COMPOSITE_ANSWERS else None,
        )


class ProbeScores(Frozen):
    overall: Tally
    by_checkpoint: dict[Checkpoint, Tally]

    @classmethod
    def of(cls, responses: Sequence[Response]) -> "ProbeScores":
        groups = {name: [each for each in responses if each.checkpoint == name] for name in PRIORITY}
        return cls(
            overall=Tally.of(responses),
            by_checkpoint={name: Tally.of(group) for name, group in groups.items() if group},
        )
