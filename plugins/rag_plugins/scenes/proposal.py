"""Reads a proposed move. Nothing here is trusted: the validator decides what becomes of it."""

import re

from rag_engine.policy.schemas import Embedder

from .document import fold
from .rules import Move

MAX_ANSWER_CHARS = 300

_NUMBER = re.compile(r"(?<![\w.-])\d{1,3}(?!\w|\.\d)")
_DECLINED = re.compile(r"\b(none|neither|not|no move|nothing)\b|n['’]t\b", re.IGNORECASE)


def _plain(text: str) -> str:
    return fold(re.sub(r"[\W_]+", " ", text))


def named(text: str, moves: list[Move]) -> str | None:
    """The move whose action or name is the whole text, as when a button sends it. No model is needed for that."""
    wanted = _plain(text) if len(text) <= MAX_ANSWER_CHARS else ""
    return next((move.name for move in moves if wanted and wanted in (_plain(move.action), move.name)), None)


def shortlist(message: str, moves: list[Move], embedder: Embedder, margin: float) -> list[Move]:
    """Leaves out the moves that are much further from the message than the nearest, which a small model would pick."""
    said = embedder.embed([message])[0]
    nearness = [float((embedder.embed([move.action, *move.examples]) @ said).max()) for move in moves]
    least = max(nearness, default=0) - margin
    return [move for move, near in zip(moves, nearness, strict=True) if near >= least]


def proposed(answer: str, moves: list[Move]) -> str | None:
    """The one move that an answer picks from a numbered list. Several, or none that can be read, is no move."""
    answer = answer.strip().partition("\n")[0][:MAX_ANSWER_CHARS]
    if exact := named(answer, moves):
        return exact
    quoted = [move for move in moves if f"-{_plain(move.action)}-" in f"-{_plain(answer)}-"]
    for move in quoted:  # An action may have numbers, or a "not", of its own.
        answer = re.sub(re.escape(move.action), " ", answer, flags=re.IGNORECASE)
    by_number = dict(enumerate((move.name for move in moves), 1))
    picks = {by_number.get(int(number)) for number in _NUMBER.findall(answer)} | {move.name for move in quoted}
    return picks.pop() if len(picks) == 1 and not _DECLINED.search(answer) else None
