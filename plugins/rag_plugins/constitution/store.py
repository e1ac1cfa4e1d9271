"""The table of marks."""

import sqlalchemy as sa

from rag_engine.hooks import Records
from rag_engine.policy.schemas import Scope
from rag_engine.turn import Row
from rag_plugins.constitution.marks import Mark, PolicyTrace

MARKS = sa.Table(
    "constitution_marks",
    sa.MetaData(),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("persona_id", sa.Text, primary_key=True),
    sa.Column("turn_id", sa.Text, primary_key=True),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("lane", sa.Text, nullable=False),
    sa.Column("mark", sa.JSON, nullable=False),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    sa.Index("constitution_marks_by_thread", "user_id", "persona_id", "thread_id", "lane", "created_at"),
    info={"quotes_turn": "turn_id"},
)


def row(mark: Mark) -> Row:
    return Row(table=MARKS.name, values={"mark": mark.model_dump(mode="json")}, replace=False)


def load_trace(records: Records, scope: Scope, thread_id: str, lane: str) -> PolicyTrace:
    rows = records.select(MARKS.name, scope, {"thread_id": thread_id, "lane": lane})
    marks = sorted((Mark.model_validate(each["mark"]) for each in rows), key=lambda mark: (mark.created_at, mark.turn))
    return PolicyTrace(thread_id=thread_id, lane=lane, marks=tuple(marks))
