"""The line with which a character opened a thread. It is the first of the thread's transcript."""

from datetime import UTC, datetime

import sqlalchemy as sa

from rag_engine.policy.schemas import Scope
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.chat_memory import persona_column
from rag_engine.storage.stores import Stores


def log_greeting(stores: Stores, scope: Scope, thread_id: str, text: str) -> None:
    with stores.db.write() as connection:
        stores.transcript.append(connection, scope, text, chat_memory.ASSISTANT_SOURCE, thread_id, datetime.now(UTC))
    stores.outbox.wake()


def logged_greeting(stores: Stores, scope: Scope, thread_id: str) -> str | None:
    """A front end may have logged it too."""
    if not (thread_id and (thread := stores.threads.find(thread_id, scope.user_id))):
        return None
    log = stores.db.tables[tables.chat_log.name]
    query = sa.select(log.c.source, log.c.text).where(
        log.c.thread_id == thread.id, log.c.user_id == scope.user_id, persona_column(log) == scope.persona_id
    )
    by_assistant = sa.func.coalesce(log.c.source, "").endswith("assistant")
    with stores.db.read() as connection:
        first = connection.execute(query.order_by(log.c.created_at.nulls_first(), by_assistant).limit(1)).first()
    return first.text if first and chat_memory.role_of(first.source) == "assistant" else None
