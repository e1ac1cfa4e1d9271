"""The queue between SQL and Qdrant.

A write adds a row in its own transaction, and the row goes only when Qdrant has the change. A row says what to look
at, never what to write, so doing one twice or late is harmless.
"""

import atexit
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from rag_engine.errors import RagEngineError
from rag_engine.storage.database import Database
from rag_engine.storage.selection import Selection
from rag_engine.storage.tables import outbox

log = logging.getLogger(__name__)

BATCH = 32
GATHER_SECONDS = 0.25
"""The worker waits this long after a write, to take its neighbours along. Queries do not wait for the worker."""
POLL_SECONDS = 2
"""How soon it retries, and finds the rows of a process that died."""

Apply = Callable[[Sequence[Selection], Sequence[str]], None]

_OLDEST = sa.select(outbox).order_by(outbox.c.seq).limit(BATCH)
_URGENT = _OLDEST.where(outbox.c.user_id == sa.bindparam("user_id"), outbox.c.urgent == sa.true())


def enqueue(connection: sa.Connection, user_id: str, point_ids: Iterable[str], urgent: bool) -> None:
    """Urgent rows change what a search finds, so the user's next query applies them first."""
    if rows := [{"user_id": user_id, "urgent": urgent, "point_id": point_id} for point_id in point_ids]:
        connection.execute(outbox.insert(), rows)


def enqueue_sweep(connection: sa.Connection, selection: Selection) -> None:
    """For the points that an older service left in Qdrant alone, whose ids SQL does not know."""
    sweep = selection.model_dump(mode="json")
    connection.execute(outbox.insert().values(user_id=selection.user_id, urgent=True, sweep=sweep))


class Outbox:
    def __init__(self, db: Database, apply: Apply) -> None:
        self._db = db
        self._apply = apply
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
        while self._step(query, {}):
            pass

    def catch_up(self, user_id: str, seconds: float = math.inf) -> bool:
        """Applies the user's urgent rows, which is one query when there are none. False if time ran out."""
        deadline = time.monotonic() + seconds
        while self._step(_URGENT, {"user_id": user_id}) == BATCH:
            if time.monotonic() > deadline:
                return False
        return True

    def close(self) -> None:
        """What is still waiting stays in SQL for the next start."""
        atexit.unregister(self.close)
        self._closing.set()
        self._woken.set()
        if self._worker.is_alive():
            self._worker.join()

    def _step(self, query: sa.Select[*tuple[Any, ...]], values: dict[str, str]) -> int:
        with self._db.read() as connection:
            seen = connection.execute(query, values).all()
        if not seen:
            return 0
        these = outbox.c.seq.in_([row.seq for row in seen])
        users = {row.user_id for row in seen}
        with self._db.indexing(users):
            # Another thread or process may have done them while we waited.
            with self._db.read() as connection:
                rows = connection.execute(sa.select(outbox).where(these, outbox.c.user_id.in_(users))).all()
            if rows:
                sweeps = [Selection.model_validate(row.sweep) for row in rows if row.sweep]
                self._apply(sweeps, list(dict.fromkeys(row.point_id for row in rows if row.point_id)))
                with self._db.write() as connection:
                    connection.execute(outbox.delete().where(outbox.c.seq.in_([row.seq for row in rows])))
        return len(seen)

    def _work(self) -> None:
        failure = ""
        while True:
            self._woken.wait(POLL_SECONDS)
            if self._closing.wait(POLL_SECONDS if failure else GATHER_SECONDS):
                return
            self._woken.clear()
            try:
                while self._step(_OLDEST, {}) == BATCH and not self._closing.is_set():
                    pass
                failure = ""
            except Exception as error:  # The worker must outlive any fault, or memory would silently stop.
                if str(error) != failure:
                    unexpected = not isinstance(error, RagEngineError)
                    log.warning("memory writes are waiting, and will be retried: %s", error, exc_info=unexpected)
                failure = str(error)
                self._woken.set()
