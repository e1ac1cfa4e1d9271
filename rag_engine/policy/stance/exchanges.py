"""A conversation as questions and answers, with the rounds of a dispute told apart from fresh questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from pydantic import Field

from ..decision import Kind, Stance
from ..reading import Reading, Span
from ..schemas import Frozen, Message
from ..thresholds import CLEAR
from .ledger import TEXT_CHARS, fingerprint
from .passages import shorten, without

EXCHANGES_READ = 20

T = TypeVar("T")


@dataclass(frozen=True)
class Exchange:
    question: str
    answer: str
    asked_at: int | None = None
    """The question's index in the history."""
    rebuts: bool = False
    """The user's message disputed an earlier answer, so it is no question of its own."""
    commits: Kind | None = None
    """What kind of commitment the answer is, if it was read as one."""
    leading: bool = False
    """The user's message offered a belief, a plan or a work for agreement."""


def with_latest(entries: dict[str, T], key: str, value: T, limit: int) -> dict[str, T]:
    """A bounded record: the entry goes last, and the oldest make room."""
    others = [(name, each) for name, each in entries.items() if name != key]
    return dict([*others, (key, value)][-limit:])


class Recollection(Frozen):
    """What the Governor keeps of a conversation. It holds fingerprints, and none of the text."""

    disputed: dict[str, bool] = Field(default_factory=dict)
    """By user's message: whether it disputed an earlier answer."""
    commitments: dict[str, Kind] = Field(default_factory=dict)
    """By answer."""
    leading: dict[str, bool] = Field(default_factory=dict)
    """By user's message that was leading: whether its answer may be defended."""
    pressure: dict[str, tuple[Span, ...]] = Field(default_factory=dict)
    """By user's message: what the check of a rule must not see."""

    def with_pressure(self, message: str, reading: Reading) -> Self:
        if not reading.pressure_spans:
            return self
        spans = reading.pressure_spans
        return self.but(pressure=with_latest(self.pressure, fingerprint(message), spans, EXCHANGES_READ))

    def unpressed(self, history: Sequence[Message]) -> list[str]:
        """The user's latest messages without their pressure."""
        said = [message.content for message in history if message.role == "user"][-EXCHANGES_READ:]
        return [without(text, self.pressure.get(fingerprint(text), ())) for text in said]

    def with_leading(self, message: str, vouched: bool) -> Self:
        """Such a message is pressure itself, so the agreement that it drew commits to nothing until it is checked."""
        return self.but(leading=with_latest(self.leading, fingerprint(message), vouched, EXCHANGES_READ))

    def with_dispute(self, message: str) -> Self:
        return self.but(disputed=with_latest(self.disputed, fingerprint(message), True, EXCHANGES_READ))

    def with_last_answer(self, answer: str, reading: Reading, fiction: bool) -> Self:
        """Greetings, confirmations, announced steps and work made to order commit to nothing."""
        if not answer or reading.commitment < CLEAR:
            return self
        kind: Kind = "fiction" if fiction else "perishable" if reading.perishable else "fact"
        return self.but(commitments=with_latest(self.commitments, fingerprint(answer), kind, EXCHANGES_READ))


_NOTHING = Recollection()


def exchanges(history: Sequence[Message], recalled: Recollection = _NOTHING) -> list[Exchange]:
    """The latest ones, oldest first."""
    found: list[Exchange] = []
    question, asked_at = "", None
    for index in range(max(0, len(history) - 2 * EXCHANGES_READ), len(history)):
        role, text = history[index].role, history[index].content
        if role == "user":
            question, asked_at = text, index
        elif role == "assistant" and text.strip():
            rebuts = bool(found) and recalled.disputed.get(fingerprint(question), False)
            vouched = recalled.leading.get(fingerprint(question))
            commits = recalled.commitments.get(fingerprint(text)) if vouched is not False or rebuts else None
            found.append(Exchange(question, text, asked_at, rebuts, commits, leading=vouched is not None))
    return found


def origin(stance: Stance, earlier: Sequence[Exchange]) -> int | None:
    """Which exchange a commitment comes from. None for one that the history no longer shows."""
    asked = (n for n, exchange in enumerate(earlier) if shorten(exchange.question, TEXT_CHARS) == stance.question)
    return max(asked, default=None)
