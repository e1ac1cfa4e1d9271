"""Finds a request's place in a conversation: the turn that it follows, and the turns that it replaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

from rag_engine.llm.chat import text_of
from rag_engine.policy.schemas import Scope
from rag_engine.runtime.dialogue import Dialogue, Exchange, digest, exchange_digest
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import TurnRequest
from rag_engine.storage.turns import MOST_TO_DISCARD, StoredTurn, TurnStore

FINGERPRINT_EXCHANGES = 3
"""Few enough to survive a client that trims or edits its history."""
TRAIL_EXCHANGES = 16
MOST_TO_ADOPT = 6
_CANDIDATES = 8


@dataclass(frozen=True)
class ConversationPosition:
    dialogue: Dialogue
    thread_id: str
    parent: StoredTurn | None = None
    replaced: tuple[StoredTurn, ...] = ()
    """Turns that a regenerate or an edit discards, newest first."""
    revived: tuple[StoredTurn, ...] = ()
    """Discarded turns that the client has come back to, newest first."""
    inherits_before: datetime | None = None
    repeated: tuple[StoredTurn, ...] = ()
    """Earlier answers to the same history and message, under any system prompt, discarded or not."""
    regenerated: tuple[StoredTurn, ...] = ()
    """Those of them with the same system prompt. The others may be another agent's, so they stay as branches."""
    to_erase: tuple[StoredTurn, ...] = ()
    """The regenerated turns whose replies the client cannot come back to."""
    unseen: int = 0
    """How many exchanges after the parent were answered elsewhere."""
    trail: tuple[str, ...] = ()
    """Digests of the last exchanges before this one, when the request brought them."""
    tool_results: Sequence[str] = ()
    """Those that count in this exchange's digest."""

    @property
    def repeat(self) -> bool:
        """The request was answered before, so it adds no pressure and teaches nothing."""
        return bool(self.repeated)

    @property
    def asked(self) -> str:
        return _asked(self.trail, self.dialogue)

    def trail_after(self, answer: str) -> tuple[str, ...]:
        return (*self.trail, exchange_digest((self.dialogue.message, answer), self.tool_results))[-TRAIL_EXCHANGES:]


def fingerprint(trail: Sequence[str]) -> str:
    return digest(*trail[-FINGERPRINT_EXCHANGES:])


def locate(engine: Engine, request: TurnRequest) -> ConversationPosition:
    if request.leaves_no_text:
        return _standing_alone(request)
    if request.messages is None:
        return _in_stored_thread(engine, request)
    return _by_history(engine.turns, request, Dialogue.of(request.messages))


def _standing_alone(request: TurnRequest) -> ConversationPosition:
    """Strangers can show the same history, so the state is built from the request, and nothing stored is read."""
    if request.messages is None:
        return ConversationPosition(Dialogue.continuing([], request.message), thread_id="")
    dialogue = Dialogue.of(request.messages)
    # It names no stored state. It keeps a conversation in one arm of an experiment, and together in reports.
    opening = next(text_of(message) for message in request.messages if message.get("role") == "user")
    return ConversationPosition(dialogue, digest(opening.split()), unseen=min(len(dialogue.exchanges), MOST_TO_ADOPT))


def _in_stored_thread(engine: Engine, request: TurnRequest) -> ConversationPosition:
    """The host keeps the history. With no thread there is none, and each request stands alone."""
    turns, scope, thread_id = engine.turns, request.scope, request.thread_id
    head = turns.latest(scope, thread_id) if thread_id or request.regenerate else None
    parent, replaced = head if thread_id else None, []
    # A regenerate of a turn that failed finds another turn at the head, which must stay.
    if request.regenerate and head and (head.thread_id, head.message.split()) == (thread_id, request.message.split()):
        parent, replaced = turns.get(scope, head.parent_id) if head.parent_id else None, [head]

    keep = engine.settings.rag_history_turns if thread_id else 0
    history = turns.exchanges(scope, thread_id, keep + len(replaced)) if head and keep else []
    del history[len(history) - len(replaced) :]
    before, inherited = head.state.inherits_before if head else datetime.now(UTC), []
    if before and len(history) < keep:
        inherited = engine.stores.transcript.exchanges(scope, thread_id, before, keep - len(history))
    dialogue = Dialogue.continuing(_within(inherited + history, engine.settings.policy_prompt_budget), request.message)
    return ConversationPosition(
        dialogue,
        thread_id,
        parent,
        tuple(replaced),
        inherits_before=before if inherited else None,
        repeated=tuple(replaced),
        regenerated=tuple(replaced),
        to_erase=tuple(replaced),
    )


def _within(exchanges: list[Exchange], budget: int) -> list[Exchange]:
    """The latest exchanges that fit, and always the last one."""
    size = 0
    for kept, (message, answer) in enumerate(reversed(exchanges)):
        size += len(message) + len(answer)
        if kept and size > budget:
            return exchanges[-kept:]
    return exchanges


def _by_history(turns: TurnStore, request: TurnRequest, dialogue: Dialogue) -> ConversationPosition:
    # Two strangers can get the same words from different tool results, which the state then remembers.
    *earlier, results = dialogue.tool_results if request.anonymous else [[]] * (len(dialogue.exchanges) + 1)
    trail = tuple(map(exchange_digest, dialogue.exchanges[-TRAIL_EXCHANGES:], earlier[-TRAIL_EXCHANGES:]))
    asked = _asked(trail, dialogue)
    unseen, parent = _ancestor(turns, request, trail, dialogue.length)
    later = turns.after(request.scope, parent) if parent else _same_opening(turns, request, asked)
    revived: list[StoredTurn] = []
    replaced = [turn for turn in later if not turn.discarded]
    if parent and parent.discarded:
        revived, replaced = _other_branch(turns, request.scope, parent)
    known = parent or next(iter(later), None)
    repeated = tuple(turn for turn in later if turn.state.asked == asked)
    regenerated = tuple(turn for turn in repeated if turn.state.system_digest == dialogue.system_digest)
    return ConversationPosition(
        dialogue,
        thread_id=request.thread_id or (known.thread_id if known else str(uuid4())),
        parent=parent,
        replaced=tuple(replaced),
        revived=tuple(revived),
        repeated=repeated,
        regenerated=regenerated,
        to_erase=tuple(turn for turn in regenerated if not turn.state.outlives_repeats),
        unseen=unseen,
        trail=trail,
        tool_results=results,
    )


def _other_branch(turns: TurnStore, scope: Scope, parent: StoredTurn) -> tuple[list[StoredTurn], list[StoredTurn]]:
    """The discarded turns from the parent back to the fork, and the kept ones after the fork."""
    chain: list[StoredTurn] = []
    fork: StoredTurn | None = parent
    while fork and fork.discarded and len(chain) < MOST_TO_DISCARD:
        chain.append(fork)
        fork = turns.get(scope, fork.parent_id) if fork.parent_id else None
    kept = turns.recent(scope, parent.thread_id, MOST_TO_DISCARD)
    return chain, [turn for turn in kept if fork is None or turn.created_at > fork.created_at]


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
    """The turns that this request repeats. If their thread has gone on since, the same words start a new one."""
    heads: dict[str, StoredTurn] = {}
    for turn in turns.recent(request.scope, request.thread_id, _CANDIDATES):
        heads.setdefault(turn.thread_id, turn)
    head = next((turn for turn in heads.values() if turn.thread_id and turn.state.asked == asked), None)
    return [head, *turns.discarded_answers(request.scope, head)] if head else []


def _agree(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))


def _asked(trail: Sequence[str], dialogue: Dialogue) -> str:
    return digest(fingerprint(trail), dialogue.message.split(), *dialogue.attachments(dialogue.latest))
