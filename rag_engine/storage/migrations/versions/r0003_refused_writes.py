"""Let a write that Qdrant has refused wait in the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("rag_outbox", sa.Column("refused", sa.Boolean))
    op.drop_index("rag_outbox_by_user")
    op.create_index("rag_outbox_by_urgency", "rag_outbox", ["user_id", "urgent", "refused", "seq"])
