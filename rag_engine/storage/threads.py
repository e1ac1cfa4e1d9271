"""Threads. A client may call one anything, and two users who pick the same name get two threads."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from rag_engine.errors import Conflict
from rag_engine.policy.schemas import Scope
from rag_engine.storage import tables
from rag_engine.storage.chat_memory import NO_USER, owner_columns, persona_column, persona_columns
from rag_engine.storage.database import Database
from rag_engine.storage.index import is_uuid

DEFAULT_TITLE = "New chat"


@dataclass(frozen=True)
class Thread:
    id: str
    """The UUID that `chat_log` refers to."""
    client_id: str | None
    user_id: str
    persona_id: str
    title: str | None
    created_at: datetime | None
    updated_at: datetime | None
    archived: bool | None

    @property
    def name(self) -> str:
        """The thread's id, as clients know it."""
        return self.client_id or self.id


class Threads:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = table = db.tables[tables.threads.name]
        columns = ("id", "client_id", "user_id", "title", "created_at", "updated_at", "archived")
        self._select = sa.select(*(table.c[name] for name in columns), persona_column(table).label("persona_id"))
        # Each half names the user, so that it is one probe of an index however many users picked the name.
        mine = self._select.where(table.c.user_id == sa.bindparam("user_id"))
        self._own = sa.union_all(
            mine.where(table.c.client_id == sa.bindparam("name")), mine.where(table.c.id == sa.bindparam("key"))
        )
        self._touch = table.update().where(table.c.id == sa.bindparam("key")).values(updated_at=sa.bindparam("now"))

    def create(self, scope: Scope, title: str | None, now: datetime) -> Thread:
        with self._db.write() as connection:
            return self._obtain(connection, scope, str(uuid.uuid4()), now, title)

    def touch(self, connection: sa.Connection, scope: Scope, thread_id: str, now: datetime) -> str | None:
        """Marks the user's thread as active, creating it if need be, and gives its UUID. An empty id is no thread."""
        if not thread_id:
            return None
        thread = self._obtain(connection, scope, thread_id, now)
        if thread.updated_at is None or thread.updated_at < now:
            connection.execute(self._touch, {"key": thread.id, "now": now})
        return thread.id

    def find(self, thread_id: str, user_id: str | None = None) -> Thread | None:
        """With no user given, the name must be one user's alone."""
        if user_id is None and (user_id := self.only_owner(thread_id)) is None:
            return None
        with self._db.read() as connection:
            return self._find_own(connection, user_id, thread_id)

    def only_owner(self, thread_id: str) -> str | None:
        """Whose thread a caller who names nobody means: one that has no user, or else the only one of that name."""
        table, turns = self._table, tables.turns
        spellings = {thread_id, thread_id.lower(), thread_id.upper()} if is_uuid(thread_id) else {thread_id}
        named = table.c.client_id.in_(spellings) | (table.c.id == thread_id.lower() if is_uuid(thread_id) else False)
        # The gateway's threads have turns but no row.
        query = sa.union(
            sa.select(table.c.user_id).where(named), sa.select(turns.c.user_id).where(turns.c.thread_id.in_(spellings))
        )
        with self._db.read() as connection:
            owners = set(connection.scalars(query)) - {None}
        if NO_USER in owners:
            return NO_USER
        if len(owners) > 1:
            raise Conflict(f"several users have a thread {thread_id}: add user_id to say whose")
        return next(iter(owners), None)

    def persona_of(self, user_id: str, thread_id: str) -> str | None:
        thread = self.find(thread_id, user_id) if thread_id else None
        return thread.persona_id if thread else None

    def assign(self, scope: Scope, thread_id: str) -> None:
        with self._db.write() as connection:
            thread = self._obtain(connection, scope, thread_id, datetime.now(UTC))
            persona = persona_columns(self._table, scope.persona_id)
            connection.execute(self._table.update().where(self._table.c.id == thread.id).values(persona))

    def change(self, thread: Thread, **values: object) -> None:
        with self._db.write() as connection:
            connection.execute(self._table.update().where(self._table.c.id == thread.id).values(values))

    def active(self, user_id: str, persona_id: str | None = None) -> list[Thread]:
        """Those not archived, newest first."""
        table = self._table
        query = self._select.where(table.c.user_id == user_id, table.c.archived.is_not(True))
        if persona_id is not None:
            query = query.where(persona_column(table) == persona_id)
        with self._db.read() as connection:
            rows = connection.execute(query.order_by(table.c.updated_at.desc().nulls_last(), table.c.id))
            return [Thread(**row) for row in rows.mappings()]

    def _find_own(self, connection: sa.Connection, user_id: str, thread_id: str) -> Thread | None:
        key = thread_id.lower() if is_uuid(thread_id) else None
        row = connection.execute(self._own, {"user_id": user_id, "name": thread_id, "key": key}).mappings().first()
        return Thread(**row) if row else None

    def _obtain(
        self, connection: sa.Connection, scope: Scope, thread_id: str, now: datetime, title: str | None = None
    ) -> Thread:
        if thread := self._find_own(connection, scope.user_id, thread_id):
            return thread
        first_choice = thread_id.lower() if is_uuid(thread_id) else str(uuid.uuid4())
        # The second try is for a UUID that another user has.
        for key in (first_choice, str(uuid.uuid4())):
            insert = self._db.insert(self._table).values(
                id=key,
                client_id=None if key == thread_id else thread_id,
                title=title or DEFAULT_TITLE,
                created_at=now,
                updated_at=now,
                archived=False,
                **owner_columns(self._table, scope.user_id, scope.persona_id),
            )
            connection.execute(insert.on_conflict_do_nothing())
            if thread := self._find_own(connection, scope.user_id, thread_id):
                return thread
        raise Conflict(f"the thread {thread_id} cannot be created: a constraint on the table `threads` refuses it")
