"""The report that `rag-engine report` prints, for the console."""

from fastapi import APIRouter

from rag_engine.api.deps import EngineDep, Id
from rag_engine.api.key_scopes import ADMIN
from rag_engine.evaluation.stored import Filter, stored_traces
from rag_engine.evaluation.traffic_report import Report, build_report
from rag_engine.storage.reviews import stored_marks

router = APIRouter(tags=["traces"])


@router.get("/reports", openapi_extra=ADMIN)
def get_report(
    engine: EngineDep,
    experiment: Id | None = None,
    baseline: Id | None = None,
    user_id: Id | None = None,
    persona_id: Id | None = None,
    days: float | None = None,
) -> Report:
    """Stored traffic by mode and by experiment arm. With no filter it covers every user, and it holds no text."""
    wanted = Filter(user_id=user_id or None, persona_id=persona_id or None, days=days)
    with engine.stores.db.read() as connection:
        marks = stored_marks(connection)
        return build_report(engine.host, stored_traces(connection, wanted), experiment or None, baseline or None, marks)
