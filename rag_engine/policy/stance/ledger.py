"""The positions that a persona has had to defend."""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

from ..decision import Stance
from .passages import content_words, shorten

MAX_STANCES = 64
"""Unpinned entries for one persona. The least recently disputed go first."""
MAX_PINNED = 256
MAX_HEARD = 8
LIFETIME = timedelta(days=30)
"""How long an unpinned stance outlives its last dispute."""
TOPIC_CHARS = 80
TEXT_CHARS = 600
EXTRA_WORDS = 3
"""How many content words a message may add to a question, and still be asking it."""
SAME_ARGUMENT = 0.8
"""The share of an argument's words that an earlier one must have had, for it to be a repeat."""


def fingerprint(*texts: str) -> str:
    """A short id for some texts, whatever their letter case and spacing."""
    folded = "\0".join(" ".join(text.casefold().split()) for text in texts)
    return hashlib.sha256(folded.encode()).hexdigest()[:16]


def new_stance(question: str, position: str, now: datetime, *, reason: str = "", thread_id: str = "") -> Stance:
    return Stance(
        id=fingerprint(thread_id, question, position),
        topic=shorten(" ".join((question or position).split()), TOPIC_CHARS),
        question=shorten(question, TEXT_CHARS),
        position=shorten(position, TEXT_CHARS),
        reason=shorten(reason, TEXT_CHARS),
        thread_id=thread_id,
        last_changed_at=now,
        last_disputed_at=now,
    )


def pinned(question: str, position: str, now: datetime, reason: str = "") -> Stance:
    """An owner's own entry. Pinning another position on the same question replaces it."""
    return new_stance(question, position, now, reason=reason).but(
        id=fingerprint(question or position),
        position=position,
        pinned=True,
        standalone=True,
        strength=1.0,
        rationale_summary="Pinned by the owner.",
    )


def enter(ledger: Iterable[Stance], stances: Iterable[Stance], now: datetime) -> tuple[Stance, ...]:
    """The ledger with these stances in place of those with the same id, least recently disputed first."""
    by_id = {stance.id: stance for stance in (*ledger, *stances)}
    living = sorted((s for s in by_id.values() if _alive(s, now)), key=lambda stance: stance.last_disputed_at)
    kept = [s.id for s in living if s.pinned][-MAX_PINNED:] + [s.id for s in living if not s.pinned][-MAX_STANCES:]
    return tuple(stance for stance in living if stance.id in kept)


def visible(ledger: Iterable[Stance], thread_id: str, now: datetime) -> tuple[Stance, ...]:
    """The stances that apply in a thread."""
    return tuple(s for s in ledger if _alive(s, now) and (s.pinned or s.standalone or s.thread_id == thread_id))


def pinned_for(ledger: Iterable[Stance], message: str) -> Stance | None:
    """The pin whose question the message asks again, judged by words alone to stay cheap."""
    pins = [stance for stance in ledger if stance.pinned]
    asked = content_words(message[:TEXT_CHARS]) if pins else frozenset()
    matches = [pin for pin in pins if _asks_again(asked, _question_words(pin.question))]
    return max(matches, key=lambda pin: pin.last_changed_at, default=None)


def already_heard(stance: Stance, argument: str) -> bool:
    """Whether the argument has had its re-check, in these words or nearly. A new figure makes it a new argument."""
    words = content_words(shorten(argument, TEXT_CHARS))
    for earlier in stance.heard:
        new = words - content_words(earlier)
        if len(new) <= (1 - SAME_ARGUMENT) * len(words) and not any(word[0].isdigit() for word in new):
            return True
    return False


def hear(stance: Stance, argument: str) -> Stance:
    return stance.but(heard=(*stance.heard, shorten(argument, TEXT_CHARS))[-MAX_HEARD:])


@lru_cache(MAX_STANCES + MAX_PINNED)
def _question_words(question: str) -> frozenset[str]:
    return content_words(question)


def _asks_again(asked: frozenset[str], question: frozenset[str]) -> bool:
    return bool(question) and question <= asked and len(asked - question) <= EXTRA_WORDS


def _alive(stance: Stance, now: datetime) -> bool:
    return stance.pinned or now - stance.last_disputed_at <= LIFETIME
