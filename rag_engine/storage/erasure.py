"""Deletes a user, a persona, a thread or the last few minutes from every table, and queues the same for Qdrant."""

import sqlalchemy as sa

from rag_engine.policy.schemas import DEFAULT_PERSONA
from rag_engine.storage import tables
from rag_engine.storage.chat_memory import persona_columns
from rag_engine.storage.database import Database
from rag_engine.storage.outbox import enqueue, enqueue_sweep
from rag_engine.storage.selection import DataSelection, rows_of


def erase_rows(db: Database, connection: sa.Connection, selection: DataSelection) -> dict[str, int]:
    """Gives the number of rows that each table lost. The cards of a stretch of time are for `Cards.rewind`."""
    log, threads = db.tables[tables.chat_log.name], db.tables[tables.threads.name]
    apart = (log, threads, tables.outbox, *([] if selection.is_whole else [tables.cards]))
    others = [table for table in db.user_tables(connection) if table not in apart]
    deleted = {table.name: _delete(connection, table, selection) for table in others}

    messages = rows_of(log, selection)
    if not selection.is_whole:
        # The sweep goes by payloads, and an older one may lack its time or its thread.
        ids = list(connection.scalars(sa.select(log.c.id).where(messages)))
        enqueue(connection, selection.user_id, ids, urgent=True)
        rated = tables.feedback.c.memory_id.in_(sa.select(sa.cast(log.c.id, sa.Text)).where(messages))
        deleted[tables.feedback.name] += connection.execute(tables.feedback.delete().where(rated)).rowcount
    deleted[log.name] = _delete(connection, log, selection)
    deleted[threads.name] = _delete_threads(connection, threads, log, selection)
    enqueue_sweep(connection, selection)
    return {tables.cards.name: 0, **deleted}


def _delete(connection: sa.Connection, table: sa.Table, selection: DataSelection) -> int:
    return connection.execute(table.delete().where(rows_of(table, selection))).rowcount


def _delete_threads(connection: sa.Connection, threads: sa.Table, log: sa.Table, selection: DataSelection) -> int:
    """A thread stays while it has messages or turns that were not selected, such as another persona's."""
    selected, turns = rows_of(threads, selection), tables.turns
    spoken = sa.exists().where(log.c.thread_id == threads.c.id, log.c.user_id == selection.user_id)
    name = sa.func.coalesce(threads.c.client_id, sa.cast(threads.c.id, sa.Text))
    answered = sa.exists().where(turns.c.thread_id == name, turns.c.user_id == selection.user_id)
    deleted = connection.execute(threads.delete().where(selected, ~spoken, ~answered)).rowcount
    if selection.is_whole and selection.persona_id:
        connection.execute(threads.update().where(selected).values(persona_columns(threads, DEFAULT_PERSONA)))
    return deleted
