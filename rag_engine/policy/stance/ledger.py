"""The positions that a persona has had to defend."""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta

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
        strength=1.0,
        rationale_summary="Pinned by the owner.",
    )


def enter(ledger: Iterable[Stance], stances: Iterable[Stance], now: datetime) -> tuple[Stance, ...]:
    """The ledger with these stances in place of those with the same id, least recently disputed first."""
    by_id = {stance.id: stance for stance in (*ledger, *stances)}
    living = sorted((s for s in by_id.values() if _alive(s, now)), key=lambda stance: stance.last_disputed_at)
    kept = [s.id for s in living if s.pinned][-MAX_PINNED:] + [s.id for s in living if not s.pinned][-MAX_STANCES:]
    return tuple(stance for stance in living if stance.id in kept)


def as_the_owner_left_it(new: Stance, held: Stance | None) -> Stance | None:
    """What a turn may enter. It can count a pin as held, but never make, change or bring back one."""
    if held is None:
        return None if new.pinned else new
    if not held.pinned:
        return new.but(pinned=False)
    return held.but(holds=new.holds, last_disputed_at=new.last_disputed_at) if new.position == held.position else held


def visible(ledger: Iterable[Stance], thread_id: str, now: datetime) -> tuple[Stance, ...]:
    """The stances that apply in a thread."""
    return tuple(s for s in ledger if _alive(s, now) and (s.pinned or (thread_id and s.thread_id == thread_id)))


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


def _alive(stance: Stance, now: datetime) -> bool:
    return stance.pinned or now - stance.last_disputed_at <= LIFETIME
