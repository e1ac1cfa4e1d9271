"""Finds a request's place in a conversation: the turn that it follows, and the turns that it replaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

from rag_engine.dialogue import Dialogue, Exchange, digest, exchange_digest
from rag_engine.request import TurnRequest
from rag_engine.settings import Settings
from rag_engine.storage.turns import StoredTurn, TurnStore

FINGERPRINT_EXCHANGES = 3
"""Few enough to survive a client that trims or edits its history."""
TRAIL_EXCHANGES = 16
MOST_TO_ADOPT = 6
_CANDIDATES = 8


@dataclass(frozen=True)
class Place:
    dialogue: Dialogue
    thread_id: str
    parent: StoredTurn | None = None
    replaced: tuple[StoredTurn, ...] = ()
    """Turns that a regenerate or an edit discards, newest first."""
    repeat: bool = False
    """This very request was answered before, so it adds no pressure and teaches nothing."""
    unseen: int = 0
    """How many exchanges after the parent were answered elsewhere."""
    trail: tuple[str, ...] = ()
    """Digests of the last exchanges before this one, when the request brought them."""

    @property
    def asked(self) -> str:
        return _asked(self.trail, self.dialogue)

    def trail_after(self, answer: str) -> tuple[str, ...]:
        return (*self.trail, exchange_digest((self.dialogue.message, answer)))[-TRAIL_EXCHANGES:]


def fingerprint(trail: Sequence[str]) -> str:
    return digest(*trail[-FINGERPRINT_EXCHANGES:])


def locate(turns: TurnStore, request: TurnRequest, settings: Settings) -> Place:
    if request.messages is None:
        return _in_stored_thread(turns, request, settings)
    return _by_history(turns, request, Dialogue.of(request.messages))


def _in_stored_thread(turns: TurnStore, request: TurnRequest, settings: Settings) -> Place:
    """The host keeps the history. With no thread there is none, and each request stands alone."""
    scope, thread_id = request.scope, request.thread_id
    head = turns.latest(scope, thread_id) if thread_id or request.regenerate else None
    if head is None or head.thread_id != thread_id:
        return Place(Dialogue.continuing([], request.message), thread_id, repeat=request.regenerate)
    keep = settings.rag_history_turns if thread_id else 0
    if not request.regenerate:
        history = _within(turns.exchanges(scope, thread_id, keep), settings.policy_prompt_budget)
        return Place(Dialogue.continuing(history, request.message), thread_id, head)
    history = _within(turns.exchanges(scope, thread_id, keep + 1)[:-1], settings.policy_prompt_budget)
    parent = turns.get(scope, head.parent_id) if head.parent_id else None
    return Place(Dialogue.continuing(history, request.message), thread_id, parent, (head,), repeat=True)


def _within(exchanges: list[Exchange], budget: int) -> list[Exchange]:
    """The latest exchanges that fit, and always the last one."""
    size = 0
    for kept, (message, answer) in enumerate(reversed(exchanges)):
        size += len(message) + len(answer)
        if kept and size > budget:
            return exchanges[-kept:]
    return exchanges


def _by_history(turns: TurnStore, request: TurnRequest, dialogue: Dialogue) -> Place:
    trail = tuple(map(exchange_digest, dialogue.exchanges[-TRAIL_EXCHANGES:]))
    asked = _asked(trail, dialogue)
    unseen, parent = _ancestor(turns, request, trail, dialogue.length)
    if request.anonymous:  # Nothing was learned, so there is nothing to undo, and later turns may be a stranger's.
        later = []
    elif parent:
        later = [turn for turn in turns.since(request.scope, parent) if turn.id != parent.id]
    else:
        later = _same_opening(turns, request, asked)
    known = parent or next(iter(later), None)
    return Place(
        dialogue,
        thread_id=request.thread_id or (known.thread_id if known else str(uuid4())),
        parent=parent,
        replaced=tuple(turn for turn in later if not turn.discarded),
        repeat=any(turn.state.asked == asked for turn in later),
        unseen=unseen,
        trail=trail,
    )


def _ancestor(
    turns: TurnStore, request: TurnRequest, trail: tuple[str, ...], length: int
) -> tuple[int, StoredTurn | None]:
    """The latest exchange of this history that we answered, and how many follow it."""
    for unseen in range(min(len(trail), MOST_TO_ADOPT)):
        known = trail[: len(trail) - unseen]
        matches = turns.with_fingerprint(request.scope, request.thread_id, fingerprint(known), _CANDIDATES)
        if request.anonymous:  # Strangers can end on the same few words, so all that both histories show must agree.
            matches = [turn for turn in matches if _agree(turn.state.trail, known)]
        elif not matches and not unseen and (head := turns.latest(request.scope, request.thread_id)):
            matches = [head] if _agree(head.state.trail, known) else []  # Trimmed to less than a fingerprint.
        if matches:
            # When exchanges repeat word for word, only the length tells them apart.
            return unseen, max(matches, key=lambda turn: turn.state.length == length - 1 - unseen)
    return min(len(trail), MOST_TO_ADOPT), None


def _same_opening(turns: TurnStore, request: TurnRequest, asked: str) -> list[StoredTurn]:
    """The turn that this request repeats. If its thread has gone on since, the same words start a new one."""
    heads: dict[str, StoredTurn] = {}
    for turn in turns.recent(request.scope, request.thread_id, _CANDIDATES):
        heads.setdefault(turn.thread_id, turn)
    return [turn for turn in heads.values() if turn.thread_id and turn.state.asked == asked][:1]


def _agree(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))


def _asked(trail: Sequence[str], dialogue: Dialogue) -> str:
    return digest(fingerprint(trail), dialogue.message.split())
