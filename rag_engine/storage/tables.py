"""The SQL tables. A change here needs a revision in migrations/versions.

`chat_log` and `threads` are shared with the older chat-memory service. Ours alone start with `rag_`.
"""

from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql


class UtcDateTime(sa.TypeDecorator[datetime]):
    """Aware on the way out too, which SQLite alone would not be."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Uuid = sa.Text().with_variant(postgresql.UUID(as_uuid=False), "postgresql")
Tags = sa.JSON().with_variant(postgresql.ARRAY(sa.Text), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

metadata = sa.MetaData()

threads = sa.Table(
    "threads",
    metadata,
    sa.Column("id", Uuid, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("created_at", UtcDateTime),
    sa.Column("updated_at", UtcDateTime),
    sa.Column("archived", sa.Boolean),
    sa.Column("persona_id", sa.Text),
    # What the client calls the thread, when that cannot be its id: it is no UUID, or another user has it.
    sa.Column("client_id", sa.Text),
    sa.Index("rag_threads_by_user", "user_id", "updated_at"),
    sa.Index("rag_threads_by_client_id", "client_id", "user_id", unique=True),
)

chat_log = sa.Table(
    "chat_log",
    metadata,
    sa.Column("id", Uuid, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("source", sa.Text),
    sa.Column("text", sa.Text),
    sa.Column("tags", Tags),
    sa.Column("thread_id", Uuid),
    sa.Column("created_at", UtcDateTime),
    sa.Column("persona_id", sa.Text),
    sa.Index("rag_chat_log_by_time", "user_id", "persona_id", "created_at"),
    sa.Index("rag_chat_log_by_thread", "thread_id", "created_at"),
)

cards = sa.Table(
    "rag_cards",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("topic_key", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("tags", sa.JSON, nullable=False),
    sa.Column("base_importance", sa.Float, nullable=False),
    sa.Column("payload", sa.JSON, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("updated_at", UtcDateTime, nullable=False),
    sa.Index("rag_cards_by_kind", "user_id", "persona_id", "kind"),
)

# What cards said before, so that deleting the last hour brings back the card of an hour ago.
card_versions = sa.Table(
    "rag_card_versions",
    metadata,
    sa.Column("card_id", sa.Text, primary_key=True),
    sa.Column("created_at", UtcDateTime, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False, index=True),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("card", sa.JSON, nullable=False),
    sa.Column("replaced_at", UtcDateTime, nullable=False),
)

feedback = sa.Table(
    "rag_feedback",
    metadata,
    sa.Column("memory_id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False, index=True),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("positive_signals", sa.Integer, nullable=False),
    sa.Column("negative_signals", sa.Integer, nullable=False),
    sa.Column("user_tags", sa.JSON, nullable=False),
    sa.Column("last_feedback_at", UtcDateTime, nullable=False),
)

# What has been counted for an answer, so that a repeat adds nothing.
answer_signals = sa.Table(
    "rag_answer_signals",
    metadata,
    sa.Column("turn_id", sa.Text, primary_key=True),
    sa.Column("signal", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False, index=True),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False),
)

# Each row names a point that Qdrant may have wrong, or a selection of points to sweep away.
outbox = sa.Table(
    "rag_outbox",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("urgent", sa.Boolean, nullable=False),
    sa.Column("point_id", sa.Text),
    sa.Column("sweep", sa.JSON(none_as_null=True)),
    # Qdrant would not take it, as when its quota is full. It waits aside, and is tried again.
    sa.Column("refused", sa.Boolean),
    sa.Index("rag_outbox_by_urgency", "user_id", "urgent", "refused", "seq"),
)

# Vectors of one size from two embedders look alike, so we note which filled each collection that we made.
collections = sa.Table(
    "rag_collections",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("embedder", sa.Text, nullable=False),
)

corpus_files = sa.Table(
    "rag_corpus_files",
    metadata,
    sa.Column("collection", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("path", sa.Text),
    sa.Column("sha256", sa.Text),
    sa.Column("passages", sa.Integer, nullable=False),
)

# Remembered, so that export and delete still reach the tables of a plugin that has been switched off.
plugin_tables = sa.Table(
    "rag_plugin_tables",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    # Set if the rows hold the words of the turn that this column names.
    sa.Column("turn_column", sa.Text),
)

erasures = sa.Table(
    "rag_erasures",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("at", UtcDateTime, nullable=False),
)

keys = sa.Table(
    "rag_keys",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("bound_user", sa.Text),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("revoked_at", UtcDateTime),
)

personas = sa.Table(
    "rag_personas",
    metadata,
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("persona_id", sa.Text, primary_key=True),
    sa.Column("definition", sa.JSON, nullable=False),
)

persona_states = sa.Table(
    "rag_persona_states",
    metadata,
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("persona_id", sa.Text, primary_key=True),
    sa.Column("lane", sa.Text, primary_key=True),
    sa.Column("state", sa.JSON, nullable=False),
)

turns = sa.Table(
    "rag_turns",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("parent_id", sa.Text),
    sa.Column("depth", sa.Integer, nullable=False),
    sa.Column("discarded", sa.Boolean, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("answer", sa.Text, nullable=False),
    sa.Column("memory_ids", sa.JSON, nullable=False),
    sa.Column("state", sa.JSON, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Index("rag_turns_by_thread", "user_id", "persona_id", "thread_id", "created_at"),
    sa.Index("rag_turns_by_thread_alone", "thread_id"),
    sa.Index("rag_turns_by_time", "user_id", "persona_id", "created_at"),
    sa.Index("rag_turns_by_fingerprint", "user_id", "persona_id", "fingerprint", "created_at"),
    sa.Index("rag_turns_by_key", "user_id", "persona_id", "idempotency_key", unique=True),
)

traces = sa.Table(
    "rag_traces",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("trace", sa.JSON, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False, index=True),
    sa.Index("rag_traces_by_thread", "user_id", "thread_id", "created_at"),
)

reviews = sa.Table(
    "rag_reviews",
    metadata,
    # All but the mark are its trace's, so that whatever deletes the one deletes the other.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False, index=True),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("mark", sa.JSON, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False, index=True),
)

responses = sa.Table(
    "rag_responses",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False, index=True),
    sa.Column("key_name", sa.Text, nullable=False),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("parent_id", sa.Text),
    sa.Column("turn_id", sa.Text, index=True),
    sa.Column("input", sa.JSON, nullable=False),
    sa.Column("response", sa.JSON, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False, index=True),
)

events = sa.Table(
    "rag_events",
    metadata,
    sa.Column("turn_id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False, index=True),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("lane", sa.Text, nullable=False),
    sa.Column("event", sa.JSON, nullable=False),
    sa.Column("created_at", UtcDateTime, nullable=False),
)
