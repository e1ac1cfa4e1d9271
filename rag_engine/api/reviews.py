"""Reading decisions, marking them right or wrong, and exporting the marks as scenarios."""

import json
from collections import deque
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from rag_engine.api.deps import EngineDep, Id
from rag_engine.api.key_scopes import ADMIN
from rag_engine.api.traces import get_trace
from rag_engine.errors import BadInput
from rag_engine.evaluation.review import ReviewedTurn, ReviewFilter
from rag_engine.evaluation.review_scenarios import history_of, scenario_of
from rag_engine.evaluation.stored import Filter, stored_traces
from rag_engine.policy.schemas import Message
from rag_engine.storage.reviews import ReviewMark, set_mark, stored_marks
from rag_engine.trace import Trace

router = APIRouter(prefix="/reviews", tags=["traces"])


class ReviewQuery(ReviewFilter):
    user_id: Id | None = None
    persona_id: Id | None = None
    days: float | None = None

    @property
    def stored(self) -> Filter:
        return Filter(user_id=self.user_id or None, persona_id=self.persona_id or None, days=self.days)


class ReviewPageQuery(ReviewQuery):
    limit: int = Field(default=20, ge=1, le=200)
    before: Id | None = Field(default=None, description="The last trace of the page before")


class ReviewPage(BaseModel):
    total: int
    more: bool
    turns: list[ReviewedTurn]
    figure: str | None
    """The label of the metric that was asked for."""
    personas: list[str]
    """These three are what the period's traffic has, whatever the other filters."""
    rules: list[str]
    arms: list[str]


class ReviewedConversation(ReviewedTurn):
    history: list[Message]


@router.get("", openapi_extra=ADMIN)
def list_turns_to_review(query: Annotated[ReviewPageQuery, Query()], engine: EngineDep) -> ReviewPage:
    """Newest first. With no filter it covers every user."""
    last = engine.traces.get(query.before) if query.before else None
    page: deque[Trace] = deque(maxlen=query.limit)
    total = older = 0
    personas, rules, arms = set[str](), set[str](), set[str]()
    with engine.stores.db.read() as connection:
        marks = stored_marks(connection)
        for trace in filter(None, stored_traces(connection, query.stored)):
            personas.add(trace.persona_id)
            rules.update(each.rule for each in trace.rules)
            arms.update(filter(None, [trace.arm]))
            if query.matches(engine.host, trace, marks.get(trace.trace_id)):
                total += 1
                if last is None or trace.created_at < last.created_at:
                    older += 1
                    page.append(trace)
    turns = [ReviewedTurn.of(trace, marks.get(trace.trace_id)) for trace in reversed(page)]
    return ReviewPage(
        total=total,
        more=older > len(page),
        turns=turns,
        figure=query.figure,
        personas=sorted(personas),
        rules=sorted(rules),
        arms=sorted(arms),
    )


@router.get("/scenarios", openapi_extra=ADMIN, response_class=Response)
def export_scenarios(query: Annotated[ReviewQuery, Query()], engine: EngineDep) -> Response:
    """JSON Lines for `rag-engine scenarios`, with each persona as it is now. `X-Left-Out` counts marks with no test."""
    with engine.stores.db.read() as connection:
        marks = stored_marks(connection)
        marked = (trace for trace in stored_traces(connection, query.stored) if trace and trace.trace_id in marks)
        traces = [trace for trace in marked if query.matches(engine.host, trace, marks[trace.trace_id])]
    scenarios = [
        scenario_of(
            trace,
            marks[trace.trace_id],
            history_of(engine, trace),
            engine.personas.definition(engine.host.scope(trace.user_id, trace.persona_id)),
        )
        for trace in traces
    ]
    lines = "".join(f"{json.dumps(scenario, ensure_ascii=False)}\n" for scenario in scenarios if scenario)
    headers = {"Content-Disposition": 'attachment; filename="marked.jsonl"', "X-Left-Out": str(scenarios.count(None))}
    return Response(lines, media_type="application/x-ndjson", headers=headers)


@router.get("/{trace_id}", openapi_extra=ADMIN)
def get_turn_to_review(trace_id: Id, engine: EngineDep, user_id: Id = "") -> ReviewedConversation:
    trace = get_trace(trace_id, engine, user_id)
    with engine.stores.db.read() as connection:
        turn = ReviewedTurn.of(trace, stored_marks(connection, trace_id).get(trace_id))
    return ReviewedConversation(**dict(turn), history=history_of(engine, trace))


@router.put("/{trace_id}", openapi_extra=ADMIN)
def mark_decision(trace_id: Id, mark: ReviewMark, engine: EngineDep, user_id: Id = "") -> ReviewedTurn:
    turn = ReviewedTurn.of(get_trace(trace_id, engine, user_id), mark)
    if mark.should and mark.should not in turn.remedies:
        raise BadInput(f"should: {mark.should} is what was decided; leave it out if only the reply was wrong")
    set_mark(engine.stores.db, trace_id, mark)
    return turn


@router.delete("/{trace_id}", openapi_extra=ADMIN)
def remove_mark(trace_id: Id, engine: EngineDep, user_id: Id = "") -> ReviewedTurn:
    turn = ReviewedTurn.of(get_trace(trace_id, engine, user_id), None)
    set_mark(engine.stores.db, trace_id, None)
    return turn
