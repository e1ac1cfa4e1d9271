"""Finds the owner's pins that a message asks about, or that an earlier answer gave."""

from collections.abc import Iterable

from ..comparison import Comparer
from ..decision import Stance
from ..thresholds import CLEAR, PIN_ASKED, PIN_RELATED
from .passages import content_words, particulars
from .topics import Topics

PINS_SHOWN = 3


def pins_for(topics: Topics, ledger: Iterable[Stance], question: str) -> list[Stance]:
    """Those that may answer the question, nearest first. The model is left to judge whether they do."""
    nearness = {
        pin: max(topics.nearness(text, [question]) for text in (pin.question, f"{pin.question} {pin.position}"))
        for pin in ledger
        if pin.pinned and not _names_another(pin, question)
    }
    related = (pin for pin in nearness if nearness[pin] >= PIN_RELATED)
    return sorted(related, key=lambda pin: -nearness[pin])[:PINS_SHOWN]


def pin_behind(topics: Topics, comparer: Comparer, ledger: Iterable[Stance], answer: Stance) -> Stance | None:
    """A pin is held without a check, so the answer must have given it, or its question must be the same."""
    for pin in () if answer.pinned else pins_for(topics, ledger, answer.question):
        asked = not answer.aside and topics.nearness(pin.question, [answer.question]) >= PIN_ASKED
        if asked or comparer.compare(pin.question, pin.position, answer.position).keeps >= CLEAR:
            return pin
    return None


def _names_another(pin: Stance, question: str) -> bool:
    """The questions are the same but for a name or a figure, which embeddings hardly tell apart."""
    ours, theirs = particulars(pin.question), particulars(question)
    differ = bool(ours - theirs and theirs - ours)
    return differ and content_words(pin.question) - ours == content_words(question) - theirs
