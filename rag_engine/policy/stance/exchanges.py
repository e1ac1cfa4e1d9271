"""A conversation as questions and answers, with the rounds of a dispute told apart from fresh questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..schemas import Message
from .cues import has
from .ledger import TEXT_CHARS, fingerprint
from .passages import claims, content_words, main_claim

EXCHANGES_READ = 20
SAME_MATTER = 0.5
"""The share of a claim's words that the next answer repeats, when it is about that claim again."""


@dataclass(frozen=True)
class Exchange:
    question: str
    answer: str
    rebuts: bool = False
    """The user's message disputed an earlier answer, so it is no question of its own."""


def exchanges(history: Sequence[Message]) -> list[Exchange]:
    """The latest ones, oldest first."""
    found, question = [], ""
    for message in history[-2 * EXCHANGES_READ :]:
        if message.role == "user":
            question = message.content
        elif message.role == "assistant" and message.content.strip():
            found.append(Exchange(question, message.content))
    return found


def with_disputes(history: Sequence[Message], disputed: Mapping[str, bool]) -> list[Exchange]:
    """`disputed` holds what earlier turns found, by the message's fingerprint. The wording decides for the others."""
    found = exchanges(history)
    marked = found[:1]
    for before, exchange in pairwise(found):
        rebuts = disputed.get(fingerprint(exchange.question))
        marked.append(
            Exchange(exchange.question, exchange.answer, _returns_to(before, exchange) if rebuts is None else rebuts)
        )
    return marked


def _returns_to(before: Exchange, exchange: Exchange) -> bool:
    message = exchange.question[:TEXT_CHARS]
    if has("requests", message) and not has("disputes", message):
        return False
    found = claims(before.answer[:TEXT_CHARS])
    claim = content_words(main_claim(found).text) if found else frozenset()
    return bool(claim) and len(claim & content_words(exchange.answer[:TEXT_CHARS])) >= SAME_MATTER * len(claim)
