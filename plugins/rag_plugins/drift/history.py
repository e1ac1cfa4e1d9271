"""One row for each counted turn. Rows are only added, so turns that run at once lose no count."""

from collections import Counter
from typing import Any

import sqlalchemy as sa

from rag_engine.hooks import Records
from rag_engine.policy.schemas import Scope
from rag_engine.turn import Row

from . import thresholds as t
from .analysis import Analysis
from .fingerprint import Fingerprint, Stability
from .identity import Identity
from .routing import Routing

table = sa.Table(
    "drift_turns",
    sa.MetaData(),
    sa.Column("turn_id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("persona_id", sa.Text, nullable=False),
    sa.Column("lane", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("faithful", sa.Boolean, nullable=False),
    sa.Column("routed", sa.Boolean, nullable=False),
    sa.Column("intensified", sa.Boolean, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("scores", sa.JSON(none_as_null=True)),
    sa.Column("fingerprint", sa.JSON(none_as_null=True)),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    # A turn reads a few rows from one end of each, however many there are.
    sa.Index("drift_turns_latest", "user_id", "persona_id", "lane", "version", "created_at"),
    sa.Index("drift_turns_first", "user_id", "persona_id", "lane", "version", "faithful", "created_at"),
)


def entry(identity: Identity, routing: Routing, analysis: Analysis | None) -> Row:
    scores = {"identity_score", "tone_score", "drift_score"}
    return Row(
        table=table.name,
        values={
            **routing.model_dump(include={"routed", "intensified", "reason"}),
            "version": identity.version,
            "faithful": analysis is not None and analysis.faithful and not identity.borrowed,
            "scores": analysis.model_dump(include=scores) if analysis else None,
            "fingerprint": analysis.fingerprint.model_dump() if analysis else None,
        },
    )


def stability(records: Records, identity: Identity, lane: str) -> Stability:
    scope, where = identity.persona.scope, {"lane": lane, "version": identity.version}
    first = records.select(table.name, scope, {**where, "faithful": True}, "created_at", t.BASELINE_REPLIES)
    if len(first) < t.BASELINE_REPLIES:
        return Stability()
    latest = records.select(table.name, scope, where, "-created_at", t.RECENT_REPLIES)
    since = [row for row in latest if row["fingerprint"] and row["created_at"] > first[-1]["created_at"]]
    return Stability(baseline=_mean(first), recent=_mean(since) if len(since) >= t.MIN_RECENT_REPLIES else None)


def activations(records: Records, scope: Scope, lane: str) -> dict[str, Any]:
    rows = records.select(table.name, scope, {"lane": lane})
    return {
        "turns": len(rows),
        "activations": sum(row["routed"] for row in rows),
        "intensified": sum(row["intensified"] for row in rows),
        "by_reason": Counter(row["reason"] for row in rows if row["routed"]),
    }


def scores(records: Records, scope: Scope, lane: str, limit: int) -> list[dict[str, Any]]:
    """Of the latest turns, oldest first."""
    rows = records.select(table.name, scope, {"lane": lane}, "-created_at", limit)
    shown = ("turn_id", "thread_id", "intensified", "reason")
    return [{**{key: row[key] for key in shown}, **row["scores"]} for row in reversed(rows) if row["scores"]]


def _mean(rows: list[dict[str, Any]]) -> Fingerprint:
    return Fingerprint.mean([Fingerprint.model_validate(row["fingerprint"]) for row in rows])
