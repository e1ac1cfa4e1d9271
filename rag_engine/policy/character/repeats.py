"""Whether a character says again what it has said before."""

from collections.abc import Sequence

from ..schemas import Message
from ..stance.passages import words

SAME_WORDS = 0.85
"""The share of their words that two replies have in common, when one repeats the other."""
SAME_OPENING_WORDS = 20


def repeated(text: str, history: Sequence[Message]) -> list[int]:
    """Where in the history it was said before. In a stream `text` may be only an opening."""
    ours = words(text)
    return [
        n for n, each in enumerate(history) if ours and each.role == "assistant" and _alike(ours, words(each.content))
    ]


def _alike(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    opens_alike = ours[:SAME_OPENING_WORDS] == theirs[:SAME_OPENING_WORDS]
    return opens_alike or len({*ours} & {*theirs}) >= SAME_WORDS * len({*ours, *theirs})
