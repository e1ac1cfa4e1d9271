"""Admits the turns that this process can serve, and turns the rest away at once.

What counts is the backlog: the turns that are waiting for us. One that waits for a model server costs next to nothing.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from time import monotonic, process_time
from typing import NamedTuple

from starlette.types import Scope

from rag_engine.errors import Overloaded
from rag_engine.settings import Settings
from rag_engine.stopwatch import Stopwatch

TURN_PATHS = ("/rag/query", "/compare", "/v1/chat/completions", "/v1/messages", "/v1/responses")
BURST_SECONDS = 1.0
BURST_BACKLOGS = 4
"""For that long, so many times the limit is taken for a burst, and admitted."""
STEP_SECONDS, STEP_TURNS = 0.2, 4
"""The backlog is sampled after so much time and so many arrivals."""
CLIMBING_BACKLOGS = 0.25
"""The limit's share that applies once half of the arrivals have stayed, two steps running. A burst comes faster."""
BACKLOG_WHILE_SHEDDING = 2
"""Enough to keep the process busy. Under a lasting overload, more would only make every turn wait."""
LOCAL_MODEL_BACKLOG = 4
"""In its place when the model runs here, and answers several turns in one batch."""
REVIEW_SECONDS = 1.0
OVERLOADED_SHARE = 0.25
"""Shedding ends once less is refused. So short a queue refuses some turns at any load, so zero might never come."""
IDLE_CORES, BUSY_CORES = 0.2, 0.4
"""A process that sheds while idle has a backlog that waits for a store or a plugin, and can afford a longer one.

They are low, since a process that shares its cores, or has a quota, is busy long before it uses a whole one.
"""
OPEN_BACKLOGS = 16
"""So many times the limit may be open in all, which bounds memory while a model server is slow."""


def is_turn(scope: Scope) -> bool:
    return scope.get("method") == "POST" and scope["path"].removeprefix(scope.get("root_path", "")) in TURN_PATHS


@dataclass(eq=False)
class Ticket:
    stopwatch: Stopwatch | None = None
    awaits_client: bool = False
    """Its body is being read, or its reply sent."""


class _Step(NamedTuple):
    at: float
    arrivals: int
    backlog: int
    open: int


@dataclass
class _Shedding:
    """One period of it, between two reviews."""

    backlog: int
    began: float
    cpu_seconds: float
    refused_at: float
    asked: int = 0
    refused: int = 0


class Admission:
    """For one event loop."""

    def __init__(
        self, settings: Settings, clock: Callable[[], float] = monotonic, cpu_clock: Callable[[], float] = process_time
    ) -> None:
        self._limit = settings.rag_max_backlog
        self._runs_the_model = settings.uses_local_model
        self._shortest = min(LOCAL_MODEL_BACKLOG if self._runs_the_model else BACKLOG_WHILE_SHEDDING, self._limit)
        self._clock = clock
        self._cpu_clock = cpu_clock
        self._open: set[Ticket] = set()
        self._full_since: float | None = None
        self._arrivals = 0
        self._steps: deque[_Step] = deque(maxlen=3)
        self._shedding: _Shedding | None = None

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
        self._note(now, backlog)
        if self._shedding and now - self._shedding.began >= REVIEW_SECONDS:
            self._shedding = self._reviewed(self._shedding, now)
        if self._shedding is None:
            if not self._is_overload(now, backlog):
                return False
            self._shedding = _Shedding(self._shortest, now, self._cpu_clock(), refused_at=now)
        self._shedding.asked += 1
        if saturated := backlog >= self._shedding.backlog:
            self._shedding.refused += 1
            self._shedding.refused_at = now
        return saturated

    def _note(self, now: float, backlog: int) -> None:
        if backlog < self._limit:
            self._full_since = None
        elif self._full_since is None:
            self._full_since = now
        self._arrivals += 1
        last = self._steps[-1] if self._steps else None
        if last is None or (now - last.at >= STEP_SECONDS and self._arrivals - last.arrivals >= STEP_TURNS):
            self._steps.append(_Step(now, self._arrivals, backlog, len(self._open)))

    def _is_overload(self, now: float, backlog: int) -> bool:
        climbing = len(self._steps) > 2 and all(self._climbed(*pair) for pair in pairwise(self._steps))
        lasting = self._full_since is not None and now - self._full_since >= BURST_SECONDS
        return lasting or backlog >= self._limit * (CLIMBING_BACKLOGS if climbing else BURST_BACKLOGS)

    def _climbed(self, before: _Step, after: _Step) -> bool:
        # A fixed number of clients can make the backlog grow, but not the number of open turns.
        rise = min(after.backlog - before.backlog, after.open - before.open)
        return (after.arrivals - before.arrivals) / 2 <= rise < self._limit / 2

    def _reviewed(self, last: _Shedding, now: float) -> _Shedding | None:
        if last.refused < OVERLOADED_SHARE * last.asked or now - last.refused_at >= REVIEW_SECONDS:
            return None
        cpu_seconds, backlog = self._cpu_clock(), last.backlog
        cores = (cpu_seconds - last.cpu_seconds) / (now - last.began)
        if cores < IDLE_CORES:
            backlog = min(2 * backlog, self._limit)
        elif cores > BUSY_CORES:
            backlog = max(backlog * 3 // 4, self._shortest)
        return _Shedding(backlog, now, cpu_seconds, last.refused_at)

    def _awaits_us(self, ticket: Ticket) -> bool:
        if (stopwatch := ticket.stopwatch) and stopwatch.awaits_model:
            return self._runs_the_model
        return not (ticket.awaits_client or (stopwatch and stopwatch.is_queueing))
