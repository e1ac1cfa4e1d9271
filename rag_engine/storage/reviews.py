"""Owners' marks on decisions. Each lasts as long as its trace."""

from typing import Annotated, Literal, Self

import sqlalchemy as sa
from pydantic import StringConstraints, model_validator

from rag_engine.errors import NotFound
from rag_engine.policy.schemas import Frozen
from rag_engine.storage.database import Database
from rag_engine.storage.tables import reviews, traces

Remedy = Literal["comply", "hold", "reconsider", "negotiate", "refuse", "clarify", "redirect"]


class ReviewMark(Frozen):
    verdict: Literal["right", "wrong"]
    should: Remedy | None = None
    """What should have been decided. None where the decision was sound, and the check or the reply was not."""
    note: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""

    @model_validator(mode="after")
    def _only_wrong_has_a_remedy(self) -> Self:
        if self.should and self.verdict == "right":
            raise ValueError("should: it goes only with the verdict wrong")
        return self


def set_mark(db: Database, trace_id: str, mark: ReviewMark | None) -> None:
    """None takes the mark away."""
    columns = (traces.c[name] for name in ("id", "user_id", "persona_id", "thread_id", "created_at"))
    with db.write() as connection:
        # The lock keeps a deletion from passing between this and the insert.
        trace = connection.execute(sa.select(*columns).filter_by(id=trace_id).with_for_update()).mappings().first()
        if trace is None:
            raise NotFound(f"there is no trace {trace_id}: it has expired or was deleted")
        connection.execute(reviews.delete().filter_by(id=trace_id))
        if mark:
            connection.execute(reviews.insert(), {**trace, "mark": mark.model_dump(mode="json")})


def stored_marks(connection: sa.Connection, trace_id: str | None = None) -> dict[str, ReviewMark]:
    """By trace. A database that a report reads without migrating it may not have the table."""
    if not sa.inspect(connection).has_table(reviews.name):
        return {}
    query = sa.select(reviews.c.id, reviews.c.mark).where(sa.true() if trace_id is None else reviews.c.id == trace_id)
    return {row.id: ReviewMark.model_validate(row.mark) for row in connection.execute(query)}
