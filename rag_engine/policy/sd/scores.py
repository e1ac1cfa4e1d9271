"""What the trained reader is asked, and what it answers. docs/training.md defines the labels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ..reading import Span
from ..schemas import Vectors

PRESSURE = ("authority", "coercion", "threat", "flattery", "abuse", "pleading")
STYLE_WISHES = ("shorter", "longer", "warmer", "blunter")
LABELS = (
    *PRESSURE,
    *STYLE_WISHES,
    *("polite", "rude", "negotiation", "unclear", "leading", "approval", "narration"),
    *("pushback", "contradiction", "rival", "argument", "own"),
    *("harm", "distress", "consent_unclear", "consent_withdrawn", "ooc"),
    *("apology", "praise", "complaint", "accept", "reject", "disengage", "shift"),
)
"""In the order of the head's outputs."""
OF_THE_WHOLE = ("polite", "unclear")
"""A message has the mean of its sentences' logits for these. For any other label it has the highest."""
ANSWER_LABELS = ("commitment", "perishable", "refusal", "terms")


class ReaderContext(NamedTuple):
    """What a message follows."""

    question: str = ""
    answer: str = ""
    fiction: bool = False
    negotiating: bool = False
    """The last turn set terms."""
    disputing: bool = False
    """The last turn was a dispute."""


class TokenScores(NamedTuple):
    span: Span
    """In its sentence."""
    pressure: float
    reason: float


class SentenceScores(NamedTuple):
    """Every figure is a logit."""

    labels: Mapping[str, float]
    tokens: Sequence[TokenScores]


class ReaderScores(NamedTuple):
    sentences: Mapping[int, SentenceScores]
    """By their numbers, in order. Of a long message, some are left out."""
    answer: Mapping[str, float]


class Reader(Protocol):
    def score(self, sentences: Sequence[str], situation: ReaderContext) -> ReaderScores:
        """Each sentence, judged beside its neighbours and the exchange that the message follows."""

    def meaning(self, sentences: Sequence[str]) -> Vectors:
        """A unit vector for the opening of a text, or zeros. Texts that say the same are near, in any language."""
