"""Create `threads` and `chat_log`, or adopt an older service's. No row is rewritten, and that service still runs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from rag_engine.storage.tables import Tags, UtcDateTime, Uuid

revision = "0001"
down_revision = None


def upgrade() -> None:
    _adopt(
        "threads",
        title=sa.Text(),
        created_at=UtcDateTime(),
        updated_at=UtcDateTime(),
        archived=sa.Boolean(),
        persona_id=sa.Text(),
        client_id=sa.Text(),
    )
    _adopt(
        "chat_log",
        source=sa.Text(),
        text=sa.Text(),
        tags=Tags,
        thread_id=Uuid,
        created_at=UtcDateTime(),
        persona_id=sa.Text(),
    )
    # An operator may have built these beforehand, concurrently, to spare a large table the lock.
    op.create_index("rag_threads_by_user", "threads", ["user_id", "updated_at"], if_not_exists=True)
    op.create_index("rag_threads_by_client_id", "threads", ["client_id", "user_id"], unique=True, if_not_exists=True)
    op.create_index("rag_chat_log_by_time", "chat_log", ["user_id", "persona_id", "created_at"], if_not_exists=True)
    op.create_index("rag_chat_log_by_thread", "chat_log", ["thread_id", "created_at"], if_not_exists=True)


def _adopt(table: str, **columns: sa.types.TypeEngine[Any]) -> None:
    op.create_table(
        table,
        sa.Column("id", Uuid, primary_key=True),
        sa.Column("user_id", sa.Text, nullable=False),
        if_not_exists=True,
    )
    present = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)}
    for name, kind in columns.items():
        if name not in present:
            op.add_column(table, sa.Column(name, kind))
