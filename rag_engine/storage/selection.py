"""A part of one user's data, as an export or a deletion names it."""

from datetime import datetime

import sqlalchemy as sa

from rag_engine.policy.schemas import Frozen, JsonObject
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.index import is_uuid


class DataSelection(Frozen):
    """Each field that is set narrows it."""

    user_id: str
    persona_id: str | None = None
    since: datetime | None = None
    thread_ids: tuple[str, ...] = ()
    """The names of one thread."""
    card: tuple[str, str] | None = None
    """The kind and topic of one card, which an older service may have stored many times."""

    @property
    def is_whole(self) -> bool:
        """Whether it is all of a user, or all of a persona."""
        return not (self.since or self.thread_ids or self.card)

    def covers(self, payload: JsonObject) -> bool:
        is_card = payload.get("source") in chat_memory.CARD_SOURCES
        written = chat_memory.as_time(payload.get("created_at")) or (
            is_card and chat_memory.as_time(payload.get("updated_at"))
        )
        return (
            self.persona_id in (None, chat_memory.persona_of(payload))
            and (not self.since or (written or chat_memory.EPOCH) >= self.since)
            and (not self.thread_ids or (not is_card and payload.get("thread_id") in self.thread_ids))
            and (not self.card or (is_card and chat_memory.card_key(payload) == self.card))
        )


def rows_of(table: sa.Table, selection: DataSelection) -> sa.ColumnElement[bool]:
    """A table that cannot tell a thread or a time has no rows in a selection that names one."""
    conditions = [table.c.user_id == selection.user_id]
    if selection.persona_id is not None:
        conditions.append(chat_memory.persona_column(table) == selection.persona_id)
    if selection.since:
        written = table.c.get("created_at")
        conditions.append(sa.false() if written is None else written >= selection.since)
    if selection.thread_ids:
        shared = {tables.threads.name: "id", tables.chat_log.name: "thread_id"}
        thread = table.c.get(shared.get(table.name, "thread_id"))
        uuids = [name.lower() for name in selection.thread_ids if is_uuid(name)]
        if thread is None:
            conditions.append(sa.false())
        elif table.name in shared:
            conditions.append(thread.in_(uuids))
        else:
            # A client may have written a UUID in capitals.
            conditions.append(thread.in_(selection.thread_ids) | sa.func.lower(thread).in_(uuids))
    return sa.and_(*conditions)
