"""Create the table of owners' marks on decisions, and let the constitution's marks expire with the traces."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "rag_reviews",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, nullable=False, index=True),
        sa.Column("persona_id", sa.Text, nullable=False),
        sa.Column("thread_id", sa.Text, nullable=False),
        sa.Column("mark", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, index=True),
    )
    # The plugin declares this when it starts. Marks from before that would stay for good where it is now switched off.
    op.execute("UPDATE rag_plugin_tables SET turn_column = 'turn_id' WHERE name = 'constitution_marks'")
