"""Gives points that were stored without words their sparse vectors, and long messages their parts."""

import atexit
import logging
import threading
from collections.abc import Collection
from itertools import islice

from rag_engine.errors import RagEngineError
from rag_engine.storage import chat_memory
from rag_engine.storage.corpus import passage_text
from rag_engine.storage.database import Database
from rag_engine.storage.index import Point, lacks_words
from rag_engine.storage.indexer import searchable_text
from rag_engine.storage.memory_parts import MemoryParts
from rag_engine.storage.vectors import MEMORY_PARTS, Vectors, noted_embedders, words_of

log = logging.getLogger(__name__)

BATCH = 64
START_SECONDS = 15
"""How long the start waits for it. The rest is done in the background, while vectors alone find those points."""


class WordUpgrade:
    """A run that is cut short loses nothing: the next takes the points that still have no words."""

    def __init__(self, db: Database, vectors: Vectors) -> None:
        self._db = db
        self._vectors = vectors
        self._closing = threading.Event()
        self._worker = threading.Thread(target=self.run_all, name="rag-word-upgrade", daemon=True)

    def start(self) -> None:
        self._worker.start()
        # A thread that is cut off inside the embedder at exit aborts the process.
        atexit.register(self.close)
        self._worker.join(START_SECONDS)

    def run_all(self, also: Collection[str] = ()) -> None:
        """For the collections that we made. Another service's are not altered unasked."""
        with self._db.read() as connection:
            ours = noted_embedders(connection).keys() - {MEMORY_PARTS}
        for collection in sorted({*ours, *also}):
            self._run(collection)

    def _run(self, collection: str) -> None:
        """A failure is only logged: without words, the collection still works."""
        vectors = self._vectors
        try:
            if not vectors.exists(collection):
                return
            vectors.add_words(collection)
            waiting = vectors.scroll(collection, lacks_words())
            while not self._closing.is_set() and (batch := list(islice(waiting, BATCH))):
                if chat_memory.MEMORY in vectors.known_as(collection):
                    self._upgrade_memories(batch)
                else:
                    words = {point.id: words_of(point.payload, passage_text(point.payload)) for point in batch}
                    vectors.index.set_words(collection, words)
        except RagEngineError as error:
            log.warning("some of %s is searched by vectors alone until `rag-engine reindex`: %s", collection, error)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        if self._worker.is_alive():
            self._worker.join()

    def _upgrade_memories(self, batch: list[Point]) -> None:
        with self._db.indexing(chat_memory.as_text(point.payload.get("user_id")) for point in batch):
            # Read again under the lock, so that the words of a text that was just deleted are not put back.
            if current := self._vectors.get(chat_memory.MEMORY, [point.id for point in batch]).values():
                MemoryParts(self._vectors).put(current)
                words = {point.id: words_of(point.payload, searchable_text(point.payload)) for point in current}
                self._vectors.index.set_words(chat_memory.MEMORY, words)
