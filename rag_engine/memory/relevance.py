"""How well a text answers a query, on the scale of a cosine, so that one threshold serves words and vectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from rag_engine.policy.reply import Fact
from rag_engine.storage.passages import rows_in
from rag_engine.storage.words import both_ends, codes_in, content_words, names_in

CODE_LIFT = 0.4
WORDS_LIFT = 0.3
"""The share of the way from the cosine to 1 that a text gains for a code of the query's, or for all its words."""
TELLING_WORDS = 3
"""Fewer common words than this in both may be chance."""


@dataclass(frozen=True)
class Wording:
    words: frozenset[int]
    names: frozenset[int]
    codes: frozenset[str]

    @classmethod
    def of(cls, query: str) -> Self:
        text = both_ends(query)
        return cls(content_words(text), content_words(" ".join(names_in(text))), codes_in(text))

    def share_in(self, text: str) -> float:
        return len(self.words & content_words(text)) / len(self.words) if self.words else 0.0

    def codes_shared(self, text: str) -> int:
        return len(self.codes & codes_in(text)) if self.codes else 0

    def relevance(self, cosine: float, text: str) -> float:
        shared = self.words & content_words(text)
        share = len(shared) / len(self.words) if shared else 0.0
        # The vector of a table says little about any one row.
        in_rows = shared & content_words(rows_in(text))
        if self.codes_shared(text) or in_rows & self.names:
            lift = CODE_LIFT
        elif in_rows:
            lift = CODE_LIFT * share
        else:
            lift = WORDS_LIFT * (share * (1 if shared & self.names else min(1, len(shared) / TELLING_WORDS))) ** 2
        return min(1.0, cosine + (1 - cosine) * lift)


def in_falling_order(facts: Iterable[Fact]) -> list[Fact]:
    """The same order, with each score raised to the best of those that it outranks."""
    raised: list[Fact] = []
    for fact in reversed(list(facts)):
        raised.append(fact.but(score=raised[-1].score) if raised and raised[-1].score > fact.score else fact)
    return raised[::-1]


def folded(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!? ")
