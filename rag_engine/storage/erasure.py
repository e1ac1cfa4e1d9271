"""Deletes a user, a persona, a thread or the last few minutes from every table, and queues the same for Qdrant."""

import sqlalchemy as sa

from rag_engine.policy.schemas import DEFAULT_PERSONA
from rag_engine.storage import points, tables
from rag_engine.storage.database import Database
from rag_engine.storage.outbox import enqueue, enqueue_sweep
from rag_engine.storage.selection import Selection, rows_of


def erase(db: Database, selection: Selection) -> dict[str, int]:
    """One transaction. Gives the number of rows that each table lost."""
    log, threads = db.tables[tables.chat_log.name], db.tables[tables.threads.name]
    with db.write() as connection:
        others = [table for table in db.user_tables(connection) if table not in (log, threads, tables.outbox)]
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
    return deleted


def _delete(connection: sa.Connection, table: sa.Table, selection: Selection) -> int:
    where = rows_of(table, selection)
    if table is tables.cards and not selection.is_whole:
        # They mirror the persona, which outlives its conversations.
        where &= table.c.kind.not_in(points.PERSONA_KINDS)
    return connection.execute(table.delete().where(where)).rowcount


def _delete_threads(connection: sa.Connection, threads: sa.Table, log: sa.Table, selection: Selection) -> int:
    """A thread stays while it has messages that were not selected, such as another persona's."""
    selected = rows_of(threads, selection)
    spoken = sa.exists().where(log.c.thread_id == threads.c.id, log.c.user_id == selection.user_id)
    deleted = connection.execute(threads.delete().where(selected, ~spoken)).rowcount
    if selection.is_whole and selection.persona_id:
        default = {name: DEFAULT_PERSONA for name in ("persona_id", "vantage_id") if name in threads.c}
        connection.execute(threads.update().where(selected).values(default))
    return deleted
