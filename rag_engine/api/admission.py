"""Admits the turns that this process can serve, and turns the rest away at once.

What counts is the backlog: the turns that are waiting for us. One that waits for a model server costs next to nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from starlette.types import Scope

from rag_engine.errors import Overloaded
from rag_engine.settings import Settings
from rag_engine.stopwatch import Stopwatch

TURN_PATHS = ("/rag/query", "/compare", "/v1/chat/completions", "/v1/messages", "/v1/responses")
BURST_SECONDS = 1.0
BURST_BACKLOGS = 4
"""For that long, so many times the limit is taken for a burst, and admitted."""
BACKLOG_WHILE_SHEDDING = 4
"""Enough to keep the process busy. Under a lasting overload, more would only make every turn wait."""
QUIET_SECONDS = 2.0
"""Shedding ends once nothing has been refused for so long."""
OPEN_BACKLOGS = 16
"""So many times the limit may be open in all, which bounds memory while a model server is slow."""


def is_turn(scope: Scope) -> bool:
    return scope.get("method") == "POST" and scope["path"].removeprefix(scope.get("root_path", "")) in TURN_PATHS


@dataclass(eq=False)
class Ticket:
    stopwatch: Stopwatch | None = None
    awaits_client: bool = False
    """Its body is being read, or its reply sent."""


class Admission:
    """For one event loop."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = monotonic) -> None:
        self._limit = settings.rag_max_backlog
        self._runs_the_model = settings.uses_local_model
        self._clock = clock
        self._open: set[Ticket] = set()
        self._full_since: float | None = None
        self._shedding_until = 0.0

    @contextmanager
    def admitted(self, ticket: Ticket) -> Iterator[None]:
        if len(self._open) >= OPEN_BACKLOGS * self._limit or self._is_saturated():
            raise Overloaded("the service has more turns than it can serve (RAG_MAX_BACKLOG): try again shortly")
        self._open.add(ticket)
        try:
            yield
        finally:
            self._open.remove(ticket)

    def _is_saturated(self) -> bool:
        now, backlog = self._clock(), sum(map(self._awaits_us, self._open))
        if backlog < self._limit:
            self._full_since = None
        elif self._full_since is None:
            self._full_since = now
        if now < self._shedding_until:
            saturated = backlog >= min(BACKLOG_WHILE_SHEDDING, self._limit)
        else:
            lasting = self._full_since is not None and now - self._full_since >= BURST_SECONDS
            saturated = lasting or backlog >= BURST_BACKLOGS * self._limit
        if saturated:
            self._shedding_until = now + QUIET_SECONDS
        return saturated

    def _awaits_us(self, ticket: Ticket) -> bool:
        if (stopwatch := ticket.stopwatch) and stopwatch.awaits_model:
            return self._runs_the_model
        return not (ticket.awaits_client or (stopwatch and stopwatch.is_queueing))
