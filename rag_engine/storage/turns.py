"""Turns: a thread's history, and the conversation state that each turn leaves to the next."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import Stance
from rag_engine.policy.schemas import Frozen, JsonObject, Scope
from rag_engine.storage.chat_memory import NO_USER
from rag_engine.storage.database import Database
from rag_engine.storage.selection import DataSelection, rows_of
from rag_engine.storage.tables import responses, turns

MOST_TO_DISCARD = 200


class TurnState(Frozen):
    lanes: dict[str, ConversationState] = Field(default_factory=dict)
    """The live state and the shadow one. A turn writes one and carries the other forward."""
    stances_before: dict[str, dict[str, Stance | None]] = Field(default_factory=dict)
    """By lane and id, the stances that the turn replaced (None: there was none), so that it can be undone."""
    stances_after: dict[str, tuple[Stance, ...]] = Field(default_factory=dict)
    """By lane, the stances that the turn entered, so that it can be redone."""
    inherits_before: datetime | None = None
    """The transcript has earlier exchanges of this thread, answered elsewhere before this time."""
    trail: tuple[str, ...] = ()
    """Digests of the last exchanges, ending with this one."""
    asked: str = ""
    """A digest of the request, which a regenerate repeats."""
    system_digest: str | None = None
    """Of the client's system prompt. None in a turn that was stored without it."""
    outlives_repeats: bool = False
    """The client may come back to the reply by an id, so the same request does not erase it."""
    length: int = 0
    """How many user messages the request had."""
    logged: tuple[str, ...] = ()
    """The ids of what the turn wrote to the transcript, which a regenerate replaces."""
    summary: JsonObject = Field(default_factory=dict)
    request_digest: str = ""
    result: JsonObject | None = None
    """The whole answer, kept only for a request with an idempotency key."""


class StoredTurn(Frozen):
    id: str
    user_id: str
    persona_id: str
    thread_id: str
    parent_id: str | None
    depth: int
    discarded: bool = False
    fingerprint: str
    idempotency_key: str | None = None
    message: str
    answer: str
    memory_ids: tuple[str, ...] = ()
    state: TurnState
    created_at: datetime

    @property
    def is_erased(self) -> bool:
        """Its reply was regenerated, and only its place in the thread is left."""
        return not self.fingerprint


_OWNED = sa.select(turns).where(
    turns.c.user_id == sa.bindparam("user_id"), turns.c.persona_id == sa.bindparam("persona_id")
)
_NEWEST = _OWNED.order_by(turns.c.created_at.desc()).limit(sa.bindparam("limit"))
_KEPT = _NEWEST.where(~turns.c.discarded)
_IN_THREAD = turns.c.thread_id == sa.bindparam("thread_id")
# Built once: on a turn's path, building a statement costs more than running it.
_KEPT_IN_THREAD = _KEPT.where(_IN_THREAD)
_EXCHANGES = _KEPT_IN_THREAD.with_only_columns(turns.c.message, turns.c.answer)
_AFTER = _NEWEST.where(_IN_THREAD, turns.c.created_at > sa.bindparam("since"))
_ASKED_AFTER = _AFTER.with_only_columns(turns.c.state["asked"].as_string())
_DISCARDED_ANSWERS = _NEWEST.where(
    _IN_THREAD, turns.c.discarded, turns.c.state["asked"].as_string() == sa.bindparam("asked")
)
_BY_FINGERPRINT = _NEWEST.where(turns.c.fingerprint == sa.bindparam("fingerprint"))
_BY_FINGERPRINT_IN_THREAD = _BY_FINGERPRINT.where(_IN_THREAD)
_BY_ID = _OWNED.where(turns.c.id == sa.bindparam("id"))
_BY_KEY = _OWNED.where(turns.c.idempotency_key == sa.bindparam("key"))
_INSERT = turns.insert()


class TurnStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, scope: Scope, turn_id: str) -> StoredTurn | None:
        return next(iter(self._fetch(_BY_ID, scope, id=turn_id)), None)

    def with_key(self, scope: Scope, key: str) -> StoredTurn | None:
        return next(iter(self._fetch(_BY_KEY, scope, key=key)), None)

    def recent(self, scope: Scope, thread_id: str, limit: int) -> list[StoredTurn]:
        """Newest first, without discarded ones. With no thread, those of any thread."""
        return self._fetch(_KEPT_IN_THREAD if thread_id else _KEPT, scope, thread_id=thread_id, limit=limit)

    def latest(self, scope: Scope, thread_id: str) -> StoredTurn | None:
        return next(iter(self.recent(scope, thread_id, 1)), None)

    def exchanges(self, scope: Scope, thread_id: str, limit: int) -> list[tuple[str, str]]:
        """The thread's last messages and answers, oldest first."""
        with self._db.read() as connection:
            rows = connection.execute(_EXCHANGES, {**dict(scope), "thread_id": thread_id, "limit": limit}).all()
        return [(row.message, row.answer) for row in reversed(rows)]

    def with_fingerprint(self, scope: Scope, thread_id: str, fingerprint: str, limit: int) -> list[StoredTurn]:
        statement = _BY_FINGERPRINT_IN_THREAD if thread_id else _BY_FINGERPRINT
        return self._fetch(statement, scope, thread_id=thread_id, fingerprint=fingerprint, limit=limit)

    def after(self, scope: Scope, turn: StoredTurn) -> list[StoredTurn]:
        """The later turns in its thread, discarded or not, newest first."""
        return self._fetch(_AFTER, scope, thread_id=turn.thread_id, since=turn.created_at, limit=MOST_TO_DISCARD)

    def discarded_answers(self, scope: Scope, turn: StoredTurn) -> list[StoredTurn]:
        """The discarded turns in its thread that had the same request, newest first."""
        values = {"thread_id": turn.thread_id, "asked": turn.state.asked, "limit": MOST_TO_DISCARD}
        return self._fetch(_DISCARDED_ANSWERS, scope, **values)

    def in_thread(self, user_id: str, thread_id: str, limit: int, before: datetime | None = None) -> list[StoredTurn]:
        """A user's thread as they saw it, whichever of their personas answered, oldest first."""
        statement = sa.select(turns).filter_by(user_id=user_id, thread_id=thread_id, discarded=False)
        statement = statement.where(turns.c.created_at < before) if before else statement
        with self._db.read() as connection:
            rows = connection.execute(statement.order_by(turns.c.created_at.desc()).limit(limit)).mappings().all()
        return [StoredTurn.model_validate(row) for row in reversed(rows)]

    def add(self, connection: sa.Connection, turn: StoredTurn) -> None:
        state = turn.state.model_dump(mode="json")
        connection.execute(_INSERT, {**dict(turn), "state": state})

    def erase(self, connection: sa.Connection, turn: StoredTurn) -> None:
        """The row stays, so that its idempotency key stays used and its children keep their ancestors."""
        state = TurnState(asked=turn.state.asked, request_digest=turn.state.request_digest).model_dump(mode="json")
        emptied = {"message": "", "answer": "", "fingerprint": "", "memory_ids": [], "state": state}
        connection.execute(turns.update().filter_by(id=turn.id).values(discarded=True, **emptied))
        connection.execute(responses.delete().filter_by(turn_id=turn.id))

    def set_logged(self, connection: sa.Connection, turn: StoredTurn, logged: tuple[str, ...]) -> None:
        state = turn.state.but(logged=logged).model_dump(mode="json")
        connection.execute(turns.update().filter_by(id=turn.id).values(state=state))

    def selected(self, connection: sa.Connection, selection: DataSelection) -> list[StoredTurn]:
        """Newest first, discarded or not."""
        statement = sa.select(turns).where(rows_of(turns, selection)).order_by(turns.c.created_at.desc())
        return [StoredTurn.model_validate(row) for row in connection.execute(statement).mappings()]

    def set_discarded(
        self, connection: sa.Connection, chosen: Sequence[StoredTurn], discarded: bool
    ) -> list[StoredTurn]:
        """Returns those that no other transaction had changed first."""
        if not chosen:
            return []
        wanted = turns.c.id.in_([turn.id for turn in chosen]) & (turns.c.discarded != discarded)
        done = set(connection.scalars(turns.update().where(wanted).values(discarded=discarded).returning(turns.c.id)))
        return [turn for turn in chosen if turn.id in done]

    def was_answered(self, connection: sa.Connection, scope: Scope, parent: StoredTurn, asked: str) -> bool:
        """Whether a turn after the parent had the same request."""
        values = {"thread_id": parent.thread_id, "since": parent.created_at, "limit": MOST_TO_DISCARD}
        return asked in connection.scalars(_ASKED_AFTER, {**dict(scope), **values})

    def expire_anonymous(self, before: datetime) -> None:
        """Their callers may never come back to delete them, so they go with the traces."""
        with self._db.write() as connection:
            connection.execute(turns.delete().where(turns.c.user_id == NO_USER, turns.c.created_at < before))

    def _fetch(self, statement: sa.Executable, scope: Scope, **values: Any) -> list[StoredTurn]:
        with self._db.read() as connection:
            rows = connection.execute(statement, {**dict(scope), **values}).mappings().all()
        return [StoredTurn.model_validate(row) for row in rows]


def ledger_on_branch(
    ledger: tuple[Stance, ...], lane: str, undone: Iterable[StoredTurn], redone: Sequence[StoredTurn]
) -> tuple[Stance, ...]:
    """The ledger without some turns and with others, both newest first. What its owner has pinned stays so."""
    stances = {stance.id: stance for stance in ledger}
    for turn in undone:
        for stance_id, before in turn.state.stances_before.get(lane, {}).items():
            if stance_id not in stances or stances[stance_id].pinned:
                continue
            if before:
                stances[stance_id] = before.but(pinned=False)
            else:
                del stances[stance_id]
    for turn in reversed(redone):
        for stance in turn.state.stances_after.get(lane, ()):
            if not stances.get(stance.id, stance).pinned:
                stances[stance.id] = stance.but(pinned=False)
    return tuple(stances.values())
