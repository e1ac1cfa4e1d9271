"""Create the tables of keys, cards' earlier versions and recent deletions, and note which plugin tables quote turns."""

import sqlalchemy as sa
from alembic import op

from rag_engine.storage.tables import UtcDateTime

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "rag_keys",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("bound_user", sa.Text),
        sa.Column("created_at", UtcDateTime, nullable=False),
        sa.Column("revoked_at", UtcDateTime),
    )
    op.create_table(
        "rag_card_versions",
        sa.Column("card_id", sa.Text, primary_key=True),
        sa.Column("created_at", UtcDateTime, primary_key=True),
        sa.Column("user_id", sa.Text, nullable=False, index=True),
        sa.Column("persona_id", sa.Text, nullable=False),
        sa.Column("card", sa.JSON, nullable=False),
        sa.Column("replaced_at", UtcDateTime, nullable=False),
    )
    op.create_table(
        "rag_erasures", sa.Column("digest", sa.Text, primary_key=True), sa.Column("at", UtcDateTime, nullable=False)
    )
    op.add_column("rag_plugin_tables", sa.Column("turn_column", sa.Text))
    op.create_index("rag_turns_by_thread_alone", "rag_turns", ["thread_id"])
