"""The moves made in each thread. The state itself travels with the conversation; this is the story so far."""

from typing import Any

import sqlalchemy as sa

from rag_engine.hooks import Records
from rag_engine.policy.schemas import Scope
from rag_engine.turn import Row

from .rules import State

SHOWN = 50

table = sa.Table(
    "scene_moves",
    sa.MetaData(),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("persona_id", sa.Text, primary_key=True),
    sa.Column("lane", sa.Text, primary_key=True),
    sa.Column("thread_id", sa.Text, primary_key=True),
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("turn_id", sa.Text, nullable=False),
    sa.Column("move", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
)


def entry(state: State, move: str, action: str) -> Row:
    """Keyed by step, so that a regenerated or edited turn replaces the move that it undid."""
    return Row(table=table.name, values={"step": state.steps, "move": move, "action": action})


def latest(records: Records, scope: Scope, lane: str, thread_id: str, state: State) -> list[dict[str, Any]]:
    steps = list(range(1, state.steps + 1)[-SHOWN:])
    rows = records.select(table.name, scope, {"lane": lane, "thread_id": thread_id, "step": steps}, order_by="step")
    return [{key: row[key] for key in ("step", "move", "action")} for row in rows]
