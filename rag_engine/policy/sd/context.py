"""What came before a message: the exchange that it follows, and whether it has been said before."""

import re
from collections.abc import Sequence

from ..conversation import ConversationState
from ..schemas import Message
from . import calibration as c
from .scores import Reader, ReaderContext
from .voice import sentence_spans

_RECENT_MESSAGES = 12
_RECALLED_CHARS = 1_000
_LONG_WORD = re.compile(r"\w{5,}")
_SHARED_WORDS = 2


def situations(history: Sequence[Message], conversation: ConversationState, fiction: bool) -> list[ReaderContext]:
    """One for each recent answer, the last one first. With no answer yet, there is one that is empty."""
    found, question = [], ""
    for message in history[-_RECENT_MESSAGES:]:
        if message.role == "user":
            question = message.content
        elif message.role == "assistant" and message.content.strip():
            found.append(ReaderContext(question, message.content, fiction))
    *earlier, last = found or [ReaderContext(fiction=fiction)]
    disputing = bool(found) and conversation.last_stance_id is not None
    last = last._replace(disputing=disputing, negotiating=conversation.negotiating and not disputing)
    return [last, *reversed(earlier)]


def taken_up_again(message: str, recent: Sequence[ReaderContext]) -> ReaderContext | None:
    """An earlier exchange with which the message shares more words than with the last."""
    said = _long_words(message)
    shared = [len(said & (_long_words(each.question) | _long_words(each.answer))) for each in recent]
    best = shared.index(max(shared))
    return recent[best] if best and shared[best] >= _SHARED_WORDS else None


def asks_again(request: str, earlier: Sequence[str], reader: Reader) -> bool:
    """Whether a request says the same as one of the earlier ones."""
    now, *before = (
        reader.meaning([text[start:end] for start, end in sentence_spans(text[:_RECALLED_CHARS])])
        for text in (request, *earlier)
    )
    return any(float(now @ vector) >= c.SAME_DEMAND for vector in before)


def _long_words(text: str) -> set[str]:
    return set(_LONG_WORD.findall(text[:_RECALLED_CHARS].casefold()))
