"""What the routes share: the engine, checked ids and text, and the scope of a request."""

from typing import Annotated

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, StringConstraints

from rag_engine.policy.schemas import Scope
from rag_engine.runtime.engine import Engine
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from rag_engine.storage.scoping import Id, scope_of

__all__ = ["EngineDep", "Id", "PersonaQuery", "ScopedBody", "Text", "TraceId", "resolve_scope"]

Text = Annotated[str, StringConstraints(max_length=MAX_MESSAGE_CHARS)]


# These are coroutines only because FastAPI would send a plain function to a worker thread.
async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _trace_id(request: Request) -> str:
    trace_id: str = request.state.trace_id
    return trace_id


async def _persona_query(persona_id: Id | None = None, vantage_id: Id | None = None) -> str | None:
    return persona_id or vantage_id


EngineDep = Annotated[Engine, Depends(_engine)]
TraceId = Annotated[str, Depends(_trace_id)]
PersonaQuery = Annotated[str | None, Depends(_persona_query)]
"""`persona_id` in the query, or its older name."""


def resolve_scope(
    engine: Engine, user_id: str | None, persona_id: str | None = None, thread_id: str | None = None
) -> Scope:
    """It may read the thread's persona from SQL, so keep it off the event loop."""
    return scope_of(engine.stores, user_id, persona_id, thread_id)


class ScopedBody(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    user_id: Id | None = None
    persona_id: Id | None = None
    vantage_id: Id | None = None
    thread_id: Id | None = None

    @property
    def named_persona(self) -> str | None:
        return self.persona_id or self.vantage_id

    def scope(self, engine: Engine, from_query: str | None = None) -> Scope:
        return resolve_scope(engine, self.user_id, self.named_persona or from_query, self.thread_id)
