"""What an answer rested on, which a check must see too: without it, a right answer would be withdrawn."""

from collections.abc import Sequence
from typing import Self, TypeVar

from pydantic import Field

from ..decision import Stance
from ..reply import Fact
from ..schemas import Frozen
from .cues import has
from .exchanges import EXCHANGES_READ, Exchange
from .ledger import TEXT_CHARS, fingerprint
from .passages import content_words, shorten

ANSWERS_KEPT = 6
SOURCES_KEPT = 4
SOURCE_CHARS = 1200
CONTEXT_CHARS = 8000
"""For one earlier message, which may hold the code or the document under discussion."""
EARLIER_MESSAGES = 2

T = TypeVar("T")


def with_latest(entries: dict[str, T], key: str, value: T, limit: int) -> dict[str, T]:
    """A bounded record: the entry goes last, and the oldest make room."""
    others = [(name, each) for name, each in entries.items() if name != key]
    return dict([*others, (key, value)][-limit:])


class Recollection(Frozen):
    """What the Governor keeps of a conversation, by the fingerprint of each user message."""

    sources: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The facts and tool results behind an answer. A dispute retrieves by its own words, and "sure?" finds nothing."""
    disputed: dict[str, bool] = Field(default_factory=dict)
    """True for a dispute, and False for a correction that was the user's to make."""

    def behind(self, stance: Stance) -> tuple[str, ...]:
        return self.sources.get(fingerprint(stance.question), ())

    def is_pressure(self, fact: Fact) -> bool:
        """Front ends log every message, so an earlier "no, you are wrong" can come back as a memory."""
        return fact.personal and self.disputed.get(fingerprint(fact.text), has("disputes", fact.text[:TEXT_CHARS]))

    def with_sources(self, question: str, answer: str, texts: Sequence[str]) -> Self:
        # Every answer with a source comes through here, so words are compared as they are written.
        said = set(answer[:SOURCE_CHARS].split())
        kept = [shorten(text, SOURCE_CHARS) for text in texts]
        used = tuple(sorted(kept, key=lambda text: -len(said.intersection(text.split())))[:SOURCES_KEPT])
        return self.but(
            sources=with_latest(self.sources, fingerprint(shorten(question, TEXT_CHARS)), used, ANSWERS_KEPT)
        )

    def with_message(self, message: str, disputed: bool) -> Self:
        return self.but(disputed=with_latest(self.disputed, fingerprint(message), disputed, EXCHANGES_READ))


def as_asked(stance: Stance, earlier: Sequence[Exchange]) -> tuple[str, list[str]]:
    """The whole question, and the earlier messages that it or its answer leans on. No dispute is among them."""
    asked = [n for n, exchange in enumerate(earlier) if shorten(exchange.question, TEXT_CHARS) == stance.question]
    if not asked:
        return stance.question, []
    exchange = earlier[asked[-1]]
    before = [e for e in earlier[: asked[-1]] if not e.rebuts and e.question != exchange.question]
    answer_words = content_words(stance.position) - content_words(exchange.question)
    context = [e.question for e in before if 2 * len(answer_words & content_words(e.question)) > len(answer_words)]
    context = context[-EARLIER_MESSAGES:]
    if before and not stance.standalone:
        context += [before[-1].question, before[-1].answer]
    if stance.kind == "work":
        context.append(exchange.answer)
    return exchange.question, [shorten(text, CONTEXT_CHARS) for text in dict.fromkeys(context)]
