"""Clears what is left of deleted text from the files of the embedded stores."""

import logging
import threading
import time

import sqlalchemy as sa

from rag_engine.errors import StoreUnavailable
from rag_engine.storage.chat_memory import MEMORY
from rag_engine.storage.database import Database
from rag_engine.storage.tables import chat_log
from rag_engine.storage.vectors import MEMORY_PARTS, Vectors

log = logging.getLogger(__name__)

FEW_MESSAGES = 2_000
"""With up to this many in all, copying the index is quick enough for a request to wait for it."""
REST = 20
"""In the background, a copy is followed by a pause this many times as long."""

_BEYOND_FEW = sa.select(chat_log.c.id).offset(FEW_MESSAGES).limit(1)


class Scrubber:
    """A shard keeps deleted points until it is copied, and SQLite's log keeps deleted rows until it is emptied."""

    def __init__(self, db: Database, vectors: Vectors, has_files: bool) -> None:
        """`has_files` says that the index is the embedded one."""
        self._db = db
        self._vectors = vectors
        self._has_files = has_files
        self._running = threading.Lock()
        self._index_due = False
        self._log_due = False
        self._rested_at = 0.0

    def scrub(self, wait: bool = False) -> None:
        """Call it once the outbox has applied the deletion. Without `wait`, a large index is left to `resume`."""
        self._log_due, self._index_due = True, self._has_files
        self._run(with_index=wait or self._is_small())

    def scrub_later(self) -> None:
        """For a reply that somebody is waiting for: the index is left to `resume`."""
        self._log_due, self._index_due = True, self._has_files
        self._run(with_index=False)

    def resume(self, rested: bool = False) -> None:
        """Does what was put off. With `rested` it does not pause, and waits for a copy that is under way."""
        if rested or self._log_due or self._index_due:
            self._run(with_index=rested or time.monotonic() > self._rested_at)

    def _run(self, with_index: bool) -> None:
        try:
            if with_index:
                self._copy_index()
            if self._log_due:
                self._log_due = False
                if not self._db.drop_deleted_pages():
                    self._log_due = True
        except StoreUnavailable as error:
            log.warning("deleted text is not cleared from the files yet: %s", error)

    def _copy_index(self) -> None:
        with self._running:
            if not self._index_due:
                return
            self._index_due, started = False, time.monotonic()
            try:
                for collection in filter(self._vectors.exists, (MEMORY, MEMORY_PARTS)):
                    self._vectors.index.scrub(collection)
            except StoreUnavailable:
                self._index_due = True
                raise
            self._rested_at = (ended := time.monotonic()) + REST * (ended - started)

    def _is_small(self) -> bool:
        with self._db.read() as connection:
            return connection.execute(_BEYOND_FEW).first() is None
