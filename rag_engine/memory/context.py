"""What retrieval is asked, and what it gives a turn."""

from datetime import datetime
from typing import Protocol

from pydantic import Field

from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import Frozen, JsonObject, Message, Scope


class Query(Frozen):
    scope: Scope
    text: str
    now: datetime
    earlier: tuple[Message, ...] = ()
    """The conversation before `text`, oldest first, from which a follow-up takes its subject."""
    thread_id: str = ""
    top_k: int | None = None
    personal: bool = True
    """False for traffic with no user: the corpus alone is searched."""
    collections: tuple[str, ...] | None = None
    """The persona's part of the corpus. None is all of it."""
    overlay: JsonObject | None = None


class Context(Frozen):
    facts: tuple[Fact, ...] = ()
    standing: tuple[str, ...] = ()
    """Lines from the user's cards, which change rarely and join the system message."""
    hints: tuple[str, ...] = ()
    """Lines for this turn alone: overlay, gravity, time since the last message."""
    explanation: JsonObject = Field(default_factory=dict)
    """`meta_explanation`, but for its `model`."""
    warnings: tuple[str, ...] = ()


class Retriever(Protocol):
    def retrieve(self, query: Query) -> Context:
        """Runs in a worker thread."""
