"""`chat_log`: what was said, and so what personal memory is made from."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import sqlalchemy as sa

from rag_engine.errors import BadInput
from rag_engine.policy.schemas import Scope
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.chat_memory import owner_columns, persona_column
from rag_engine.storage.database import Database
from rag_engine.storage.outbox import enqueue
from rag_engine.storage.quotations import in_transcript_of
from rag_engine.storage.tagging import Tagger
from rag_engine.storage.threads import Thread, Threads

RECENT_MESSAGES = 20
OPENING_CHARS = 200
"""Enough of a message to recognise it, without loading a pasted document on every turn."""
_TURN = tables.turns.name


@dataclass(frozen=True)
class Said:
    """One of the user's recent messages."""

    opening: str
    tags: list[str]
    created_at: datetime
    logged: bool
    """It is in the transcript, and not only the message of a turn."""


@dataclass(frozen=True)
class TranscriptLine:
    role: str
    content: str
    created_at: datetime | None


class Transcript:
    def __init__(self, db: Database, threads: Threads, tagger: Tagger) -> None:
        self._db = db
        self._threads = threads
        self._tagger = tagger
        self._log = db.tables[tables.chat_log.name]
        # A turn's two messages may carry one time, and then the answer is the later.
        self._answered = sa.func.coalesce(self._log.c.source, "").endswith("assistant")
        self._recent = self._recent_query()

    def append(
        self,
        connection: sa.Connection,
        scope: Scope,
        text: str,
        source: str,
        thread_id: str,
        now: datetime,
        tags: Iterable[str] = (),
    ) -> str:
        """Gives the id of both the row and its point."""
        if source in chat_memory.CARD_SOURCES:
            raise BadInput(f"source: {source} is kept for cards, which are written through /cards")
        row = {
            "id": (message_id := str(uuid.uuid4())),
            "source": source,
            "text": text,
            "tags": list(dict.fromkeys([*tags, *self._tagger.tags(text, source)])),
            "thread_id": self._threads.touch(connection, scope, thread_id, now),
            "created_at": now,
        }
        connection.execute(self._log.insert(), row | owner_columns(self._log, scope.user_id, scope.persona_id))
        enqueue(connection, scope.user_id, [message_id], urgent=chat_memory.role_of(source) == "user")
        return message_id

    def remove(self, connection: sa.Connection, scope: Scope, message_ids: Sequence[str]) -> None:
        log = self._log
        connection.execute(log.delete().where(log.c.id.in_(message_ids), log.c.user_id == scope.user_id))
        connection.execute(tables.feedback.delete().where(tables.feedback.c.memory_id.in_(message_ids)))
        enqueue(connection, scope.user_id, message_ids, urgent=True)

    def answers_saying(
        self, connection: sa.Connection, scope: Scope, thread_id: str, since: datetime, text: str
    ) -> list[str]:
        """The ids of the thread's assistant messages with this text, as a front end logs them."""
        log = tables.chat_log
        query = sa.select(log.c.id, log.c.source, log.c.text).where(
            log.c.user_id == scope.user_id, in_transcript_of(scope.user_id, thread_id), log.c.created_at >= since
        )
        rows = connection.execute(query)
        return [
            row.id
            for row in rows
            if chat_memory.role_of(row.source) == "assistant" and (row.text or "").split() == text.split()
        ]

    def recent(self, connection: sa.Connection, scope: Scope) -> list[Said]:
        """The user's last few messages, newest first. A turn that was not logged counts too, without tags."""
        rows = connection.execute(self._recent, dict(scope))
        said = [
            Said(row.opening or "", chat_memory.as_strings(row.tags), row.created_at, row.source != _TURN)
            for row in rows
            if chat_memory.role_of(row.source) == "user"
        ]
        return sorted(said, key=lambda message: message.created_at, reverse=True)

    def lines(self, thread: Thread) -> list[TranscriptLine]:
        """A thread's messages, oldest first."""
        log = self._log
        query = sa.select(log.c.source, log.c.text, log.c.created_at).where(
            log.c.thread_id == thread.id, log.c.user_id == thread.user_id
        )
        with self._db.read() as connection:
            rows = connection.execute(query.order_by(log.c.created_at.nulls_first(), self._answered))
            return [TranscriptLine(chat_memory.role_of(row.source), row.text or "", row.created_at) for row in rows]

    def exchanges(self, scope: Scope, thread_id: str, before: datetime, limit: int) -> list[tuple[str, str]]:
        """A thread's last messages that got an answer, each with it, oldest first."""
        thread, log = self._threads.find(thread_id, scope.user_id), self._log
        if thread is None:
            return []
        query = sa.select(log.c.source, log.c.text).where(
            log.c.thread_id == thread.id,
            log.c.user_id == scope.user_id,
            persona_column(log) == scope.persona_id,
            log.c.created_at < before,
        )
        with self._db.read() as connection:
            rows = connection.execute(
                query.order_by(log.c.created_at.desc(), self._answered.desc()).limit(2 * limit + 1)
            )
            lines = [(chat_memory.role_of(row.source), row.text or "") for row in rows][::-1]
        return [
            (asked[1], answer[1]) for asked, answer in pairwise(lines) if (asked[0], answer[0]) == ("user", "assistant")
        ]

    def _recent_query(self) -> sa.CompoundSelect[str, str, list[str], datetime]:
        """Each part walks an index backwards, so the cost does not grow with the history."""
        log, turns = self._log, tables.turns
        user_id, persona_id = sa.bindparam("user_id", type_=sa.Text), sa.bindparam("persona_id", type_=sa.Text)
        logged = (
            sa.select(
                sa.func.substr(log.c.text, 1, OPENING_CHARS).label("opening"),
                log.c.source,
                log.c.tags,
                log.c.created_at,
            )
            .where(log.c.user_id == user_id, log.c.created_at.is_not(None))
            .order_by(log.c.created_at.desc())
            .limit(RECENT_MESSAGES)
        )
        asked = (
            sa.select(
                sa.func.substr(turns.c.message, 1, OPENING_CHARS),
                sa.literal(_TURN),
                sa.cast(sa.null(), tables.Tags),
                turns.c.created_at,
            )
            .where(turns.c.user_id == user_id, turns.c.persona_id == persona_id)
            .order_by(turns.c.created_at.desc())
            .limit(1)
        )
        ours = logged.where(log.c.persona_id == persona_id)
        older = logged.where(log.c.persona_id.is_(None), persona_column(log) == persona_id)
        return sa.union_all(*(part.subquery().select() for part in (ours, older, asked)))
