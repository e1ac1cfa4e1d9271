"""The files that each collection was filled from, so that an unchanged one is skipped and a deleted one removed."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

from pydantic import Field

from rag_engine.policy.schemas import Frozen
from rag_engine.storage import chat_memory
from rag_engine.storage.corpus import Corpus, Stored
from rag_engine.storage.database import Database
from rag_engine.storage.index import Point, is_any, is_blank
from rag_engine.storage.tables import corpus_files
from rag_engine.storage.vectors import Vectors

FILE_KEY = "ingested_from"


class CorpusFile(Frozen):
    id: str = Field(description="The `ingested_from` of its passages")
    name: str
    path: str | None = Field(default=None, description="Where `ingest` found it. Null for an upload")
    sha256: str | None = Field(default=None, description="Null unless the collection holds all of that version")
    passages: int = 0


class CorpusFiles:
    def __init__(self, db: Database, vectors: Vectors, corpus: Corpus) -> None:
        self._db = db
        self._vectors = vectors
        self._corpus = corpus
        self._finding_lock = threading.Lock()
        self._locks = WeakValueDictionary[tuple[str, str], threading.Semaphore]()

    def listed(self, collection: str) -> list[CorpusFile]:
        """Each is checked against Qdrant, which may have been emptied or restored since."""
        self._corpus.check_writable(collection)
        self._adopt(collection)
        with self._db.read() as connection:
            query = corpus_files.select().filter_by(collection=collection).order_by(corpus_files.c.name)
            noted = [CorpusFile.model_validate(dict(row)) for row in connection.execute(query).mappings()]
        counts = [self._vectors.count(collection, {"must": [is_any(FILE_KEY, [file.id])]}) for file in noted]
        return [
            file if count == file.passages else file.but(sha256=None, passages=count)
            for file, count in zip(noted, counts, strict=True)
            if count or not file.passages
        ]

    def store(
        self,
        collection: str,
        file: CorpusFile,
        passages: Sequence[Point],
        moved_from: str | None,
        progress: Callable[[int, int], None],
    ) -> Stored:
        """Replaces the file's passages. Its digest is noted last, so a write that is cut short is done again."""
        self._corpus.check_writable(collection)
        self._adopt(collection)
        donors = [moved_from] if moved_from and moved_from != file.id else []
        with self._lock(collection, file.id):
            self._note(collection, [file.but(sha256=None, passages=0)])
            stored = self._corpus.replace(collection, FILE_KEY, [file.id], passages, donors, progress)
            self._note(collection, [file.but(passages=len(passages))])
        return stored

    def remove(self, collection: str, file_id: str) -> int | None:
        """How many passages went, or None if there is no such file."""
        with self._lock(collection, file_id):
            removed = self._corpus.prune(collection, file_id, keep=())
            with self._db.write() as connection:
                rows = connection.execute(corpus_files.delete().filter_by(collection=collection, id=file_id)).rowcount
        return removed if removed or rows else None

    def _adopt(self, collection: str) -> None:
        """A collection with no file noted may still have passages from files, whose names and ids they hold."""
        with self._db.read() as connection:
            if connection.execute(corpus_files.select().filter_by(collection=collection).limit(1)).first():
                return
        counts, names = Counter[str](), dict[str, str]()
        for point in self._vectors.scroll(collection, {"must_not": [is_blank(FILE_KEY)]}):
            if file_id := chat_memory.as_text(point.payload.get(FILE_KEY)):
                counts[file_id] += 1
                names[file_id] = chat_memory.as_text(point.payload.get("source")) or file_id
        self._note(collection, [CorpusFile(id=each, name=names[each], passages=counts[each]) for each in counts])

    def _note(self, collection: str, files: Sequence[CorpusFile]) -> None:
        if files:
            with self._db.write() as connection:
                connection.execute(
                    self._db.upsert(corpus_files), [{"collection": collection, **dict(f)} for f in files]
                )

    def _lock(self, collection: str, file_id: str) -> threading.Semaphore:
        with self._finding_lock:
            return self._locks.setdefault((collection, file_id), threading.Semaphore())
