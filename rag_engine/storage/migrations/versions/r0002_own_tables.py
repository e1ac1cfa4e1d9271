"""Create the tables that are ours alone."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from rag_engine.storage.tables import Serial, UtcDateTime

revision = "0002"
down_revision = "0001"

Type = sa.types.TypeEngine[Any]
TEXT, JSON, INTEGER, BOOLEAN, TIME = sa.Text(), sa.JSON(), sa.Integer(), sa.Boolean(), UtcDateTime()
SCOPE: dict[str, Type] = {"user_id": TEXT, "persona_id": TEXT}
IN_THREAD: dict[str, Type] = {**SCOPE, "thread_id": TEXT, "created_at": TIME}


def upgrade() -> None:
    _create("rag_personas", SCOPE, {"definition": JSON})
    _create("rag_persona_states", {**SCOPE, "lane": TEXT}, {"state": JSON})

    texts = dict.fromkeys(["fingerprint", "message", "answer"], TEXT)
    _create(
        "rag_turns",
        {"id": TEXT},
        {**IN_THREAD, **texts, "depth": INTEGER, "discarded": BOOLEAN, "memory_ids": JSON, "state": JSON},
        parent_id=TEXT,
        idempotency_key=TEXT,
    )
    op.create_index("rag_turns_by_thread", "rag_turns", [*SCOPE, "thread_id", "created_at"])
    op.create_index("rag_turns_by_time", "rag_turns", [*SCOPE, "created_at"])
    op.create_index("rag_turns_by_fingerprint", "rag_turns", [*SCOPE, "fingerprint", "created_at"])
    op.create_index("rag_turns_by_key", "rag_turns", [*SCOPE, "idempotency_key"], unique=True)

    _create("rag_traces", {"id": TEXT}, {**IN_THREAD, "trace": JSON})
    op.create_index("ix_rag_traces_created_at", "rag_traces", ["created_at"])
    op.create_index("rag_traces_by_thread", "rag_traces", ["user_id", "thread_id", "created_at"])

    _create("rag_events", {"turn_id": TEXT, "position": INTEGER}, {**IN_THREAD, "lane": TEXT, "event": JSON})
    op.create_index("ix_rag_events_user_id", "rag_events", ["user_id"])

    texts = dict.fromkeys(["kind", "topic_key", "source", "text"], TEXT)
    times = dict.fromkeys(["created_at", "updated_at"], TIME)
    _create(
        "rag_cards",
        {"id": TEXT},
        {**SCOPE, **texts, **times, "tags": JSON, "base_importance": sa.Float(), "payload": JSON},
    )
    op.create_index("rag_cards_by_kind", "rag_cards", [*SCOPE, "kind"])

    counts = dict.fromkeys(["positive_signals", "negative_signals"], INTEGER)
    _create("rag_feedback", {"memory_id": TEXT}, {**SCOPE, **counts, "user_tags": JSON, "last_feedback_at": TIME})
    op.create_index("ix_rag_feedback_user_id", "rag_feedback", ["user_id"])

    _create("rag_answer_signals", {"turn_id": TEXT, "signal": TEXT}, IN_THREAD)
    op.create_index("ix_rag_answer_signals_user_id", "rag_answer_signals", ["user_id"])

    _create("rag_outbox", {"seq": Serial}, {"user_id": TEXT, "urgent": BOOLEAN}, point_id=TEXT, sweep=JSON)
    op.create_index("rag_outbox_by_user", "rag_outbox", ["user_id", "urgent", "seq"])

    _create("rag_collections", {"name": TEXT}, {"embedder": TEXT})
    _create("rag_plugin_tables", {"name": TEXT}, {})


def _create(table: str, key: dict[str, Type], required: dict[str, Type], **optional: Type) -> None:
    op.create_table(
        table,
        *(sa.Column(name, kind, primary_key=True) for name, kind in key.items()),
        *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
        *(sa.Column(name, kind) for name, kind in optional.items()),
    )
