"""The queue between SQL and Qdrant.

A write adds a row in its own transaction, and the row goes only when Qdrant has the change. A row says what to look
at, never what to write, so doing one twice or late is harmless.
"""

import atexit
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from rag_engine.errors import RagEngineError
from rag_engine.storage.chat_memory import NO_USER
from rag_engine.storage.database import Database
from rag_engine.storage.selection import DataSelection
from rag_engine.storage.tables import outbox

log = logging.getLogger(__name__)

BATCH = 32
GATHER_SECONDS = 0.25
"""The worker waits this long after a write, to take its neighbours along. Queries do not wait for the worker."""
POLL_SECONDS = 2
"""How soon it retries, and finds the rows of a process that died."""
LONGEST_RETRY_SECONDS = 30
"""The pause before a refused write is tried again doubles up to this, since each try costs an embedding."""

Apply = Callable[[Sequence[DataSelection], Sequence[str]], Mapping[str, Exception]]
"""Returns the points that Qdrant refused."""

_ANY = sa.select(outbox).order_by(outbox.c.seq).limit(BATCH)
_OLDEST = _ANY.where(outbox.c.refused.is_(None))
_REFUSED = _ANY.where(outbox.c.refused.is_not(None)).limit(1)
_URGENT = (
    sa.select(outbox)
    .where(outbox.c.user_id == sa.bindparam("user_id"), outbox.c.urgent == sa.true())
    .order_by(outbox.c.refused.nulls_first(), outbox.c.seq)
    .limit(BATCH)
)


def enqueue(connection: sa.Connection, user_id: str, point_ids: Iterable[str], urgent: bool) -> None:
    """Urgent rows change what a search finds, so the user's next query applies them first."""
    rows = [{"user_id": user_id, "urgent": urgent, "point_id": point_id} for point_id in point_ids]
    if rows and user_id != NO_USER:
        connection.execute(outbox.insert(), rows)


def enqueue_sweep(connection: sa.Connection, selection: DataSelection) -> None:
    """For the points that an older service left in Qdrant alone, whose ids SQL does not know."""
    sweep = selection.model_dump(mode="json")
    connection.execute(outbox.insert().values(user_id=selection.user_id, urgent=True, sweep=sweep))


class Outbox:
    def __init__(self, db: Database, apply: Apply, when_idle: Callable[[], None]) -> None:
        self._db = db
        self._apply = apply
        self._when_idle = when_idle
        self._refusal = ""
        self._woken = threading.Event()
        self._closing = threading.Event()
        self._worker = threading.Thread(target=self._work, name="rag-outbox", daemon=True)

    def start(self) -> None:
        self._worker.start()
        # A thread that is cut off inside the embedder at exit aborts the process.
        atexit.register(self.close)

    def wake(self) -> None:
        """Call it after a commit. It never blocks."""
        self._woken.set()

    def pending(self) -> int:
        with self._db.read() as connection:
            return connection.execute(sa.select(sa.func.count()).select_from(outbox)).scalar_one()

    def drain(self, user_id: str | None = None) -> None:
        """Applies all that is waiting, or all of one user's."""
        query = _OLDEST if user_id is None else _OLDEST.where(outbox.c.user_id == user_id)
        while rows := self._waiting(query):
            self._step(rows)

    def catch_up(self, user_id: str, seconds: float = math.inf) -> bool:
        """Applies the user's urgent rows, which is one query when there are none. False if time ran out."""
        deadline = time.monotonic() + seconds
        while rows := self._waiting(_URGENT, user_id=user_id):
            if new := [row for row in rows if not row.refused]:
                self._step(new)
                if len(new) == len(rows) < BATCH:
                    break
                if time.monotonic() > deadline:
                    return False
            # Refused writes go one by one, so that a quota that is still full costs a query one try.
            elif not self._step(rows[:1]) or time.monotonic() > deadline:
                break
        return True

    def close(self) -> None:
        """What is still waiting stays in SQL for the next start."""
        atexit.unregister(self.close)
        self._closing.set()
        self._woken.set()
        if self._worker.is_alive():
            self._worker.join()

    def _waiting(self, query: sa.Select[*tuple[Any, ...]], **values: str) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        with self._db.read() as connection:
            return connection.execute(query, values).all()

    def _step(self, seen: Sequence[sa.Row[*tuple[Any, ...]]]) -> bool:
        """Applies the rows, and says whether Qdrant took them all. Those that it refused go to the back."""
        users = {row.user_id for row in seen}
        these = sa.select(outbox).where(outbox.c.seq.in_([row.seq for row in seen]), outbox.c.user_id.in_(users))
        with self._db.indexing(users):
            # Another thread or process may have done them while we waited.
            if not (rows := self._waiting(these)):
                return True
            sweeps = [DataSelection.model_validate(row.sweep) for row in rows if row.sweep]
            refused = self._apply(sweeps, list(dict.fromkeys(row.point_id for row in rows if row.point_id)))
            with self._db.write() as connection:
                connection.execute(outbox.delete().where(outbox.c.seq.in_([row.seq for row in rows])))
                for row in {row.point_id: row for row in rows if row.point_id in refused}.values():
                    connection.execute(outbox.delete().filter_by(point_id=row.point_id, refused=True))
                    again = {"user_id": row.user_id, "urgent": row.urgent, "point_id": row.point_id, "refused": True}
                    connection.execute(outbox.insert(), again)
        if refused and (cause := str(next(iter(refused.values())))) != self._refusal:
            self._refusal = cause
            log.warning("memory writes are kept, and will be tried again: %s", cause)
        return not refused

    def _retry_refused(self) -> bool:
        """Goes on for as long as Qdrant takes them, and says whether none is left."""
        while not self._closing.is_set() and (rows := self._waiting(_REFUSED)):
            if not self._step(rows):
                return False
        return True

    def _work(self) -> None:
        failure, pause, retry_at = "", POLL_SECONDS, 0.0
        while True:
            self._woken.wait(POLL_SECONDS)
            if self._closing.wait(POLL_SECONDS if failure else GATHER_SECONDS):
                return
            self._woken.clear()
            try:
                while rows := self._waiting(_OLDEST):
                    self._step(rows)
                    if len(rows) < BATCH or self._closing.is_set():
                        break
                if time.monotonic() > retry_at:
                    pause = POLL_SECONDS if self._retry_refused() else min(2 * pause, LONGEST_RETRY_SECONDS)
                    retry_at = time.monotonic() + pause
                self._when_idle()
                failure = ""
            except Exception as error:  # The worker must outlive any fault, or memory would silently stop.
                if str(error) != failure:
                    unexpected = not isinstance(error, RagEngineError)
                    log.warning("memory writes are waiting, and will be retried: %s", error, exc_info=unexpected)
                failure = str(error)
                self._woken.set()
