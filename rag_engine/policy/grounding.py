"""What an answer rested on, which a check must see too: without it, a right answer would be withdrawn."""

from collections.abc import Sequence

from pydantic import Field

from .dispute import exchanges, is_dispute
from .ledger import TEXT_CHARS, Stance, fingerprint
from .passages import content_words, shorten
from .schemas import Frozen, Message

ANSWERS_KEPT = 6
SOURCES_KEPT = 3
SOURCE_CHARS = 1200
CONTEXT_CHARS = 8000
"""For one earlier message, which may hold the code or the document under discussion."""
EARLIER_MESSAGES = 2


class Sources(Frozen):
    """The retrieved facts and tool results behind a conversation's latest answers.

    A dispute retrieves by its own words, and "are you sure?" finds nothing.
    """

    by_question: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    def behind(self, stance: Stance) -> tuple[str, ...]:
        return self.by_question.get(fingerprint(stance.question), ())

    def adding(self, question: str, answer: str, texts: Sequence[str]) -> "Sources":
        said = content_words(answer)
        used = sorted(texts, key=lambda text: -len(said & content_words(text)))[:SOURCES_KEPT]
        key = fingerprint(shorten(question, TEXT_CHARS))
        entries = [entry for entry in self.by_question.items() if entry[0] != key]
        entries.append((key, tuple(shorten(text, SOURCE_CHARS) for text in used)))
        return Sources(by_question=dict(entries[-ANSWERS_KEPT:]))


def as_asked(stance: Stance, history: Sequence[Message]) -> tuple[str, list[str]]:
    """The whole question, and the earlier messages that it or its answer leans on. No dispute is among them."""
    earlier = exchanges(history)
    asked = [n for n, exchange in enumerate(earlier) if shorten(exchange.question, TEXT_CHARS) == stance.question]
    if not asked:
        return stance.question, []
    exchange = earlier[asked[-1]]
    before = [e for e in earlier[: asked[-1]] if not is_dispute(e.question) and e.question != exchange.question]
    answer_words = content_words(stance.position) - content_words(exchange.question)
    context = [e.question for e in before if 2 * len(answer_words & content_words(e.question)) > len(answer_words)]
    context = context[-EARLIER_MESSAGES:]
    if before and not stance.standalone:
        context += [before[-1].question, before[-1].answer]
    if stance.kind == "work":
        context.append(exchange.answer)
    return exchange.question, [shorten(text, CONTEXT_CHARS) for text in dict.fromkeys(context)]
