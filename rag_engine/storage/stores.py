"""Opens both stores, and joins the parts that work on them."""

import logging
from collections.abc import Callable
from contextlib import ExitStack

import sqlalchemy as sa

from rag_engine.errors import SettingsError, StoreUnavailable
from rag_engine.llm import multilingual_embedder
from rag_engine.policy.schemas import JsonObject
from rag_engine.settings import Settings
from rag_engine.storage.chat_memory import MEMORY, MEMORY_KEYS
from rag_engine.storage.corpus import Corpus
from rag_engine.storage.corpus_files import CorpusFiles
from rag_engine.storage.database import Database, data_folder, open_database
from rag_engine.storage.erasure import erase_rows
from rag_engine.storage.erasure_log import ErasureLog
from rag_engine.storage.feedback import FeedbackStore
from rag_engine.storage.index import Index
from rag_engine.storage.index_embedded import EmbeddedIndex
from rag_engine.storage.indexer import Indexer
from rag_engine.storage.keys import Keys
from rag_engine.storage.memory_cards import Cards
from rag_engine.storage.outbox import Outbox
from rag_engine.storage.quotations import Quotations
from rag_engine.storage.references import References
from rag_engine.storage.responses import Responses
from rag_engine.storage.scrubber import Scrubber
from rag_engine.storage.selection import DataSelection
from rag_engine.storage.tagging import Tagger
from rag_engine.storage.threads import Threads
from rag_engine.storage.transcript import Transcript
from rag_engine.storage.vectors import EmbedderMismatch, MemoryEmbedder, Vectors
from rag_engine.storage.word_upgrade import WordUpgrade

log = logging.getLogger(__name__)

EMBEDDED_FOLDER = "qdrant"


class Stores:
    def __init__(self, db: Database, vectors: Vectors, tagger: Tagger, resources: ExitStack) -> None:
        self.db = db
        self.vectors = vectors
        self.tagger = tagger
        self.threads = Threads(db)
        self.transcript = Transcript(db, self.threads, tagger)
        self.cards = Cards(db, vectors)
        self.feedback = FeedbackStore(db, vectors)
        self.corpus = Corpus(vectors)
        self.files = CorpusFiles(db, vectors, self.corpus)
        self.word_upgrade = WordUpgrade(db, vectors)
        self.indexer = Indexer(db, vectors, after_sweep=self.cards.older.forget)
        self.scrubber = Scrubber(db, vectors, has_files=isinstance(vectors.index, EmbeddedIndex))
        self.outbox = Outbox(db, self.indexer.apply, when_idle=self.scrubber.resume)
        self.references = References(db, vectors, self.outbox)
        self.quotations = Quotations(db)
        self.erasures = ErasureLog(db)
        self.responses = Responses(db, self.erasures)
        self.keys = Keys(db)
        self._resources = resources

    def documents(self, collection: str) -> tuple[JsonObject, ...]:
        return self.corpus.documents(collection)

    def erase(self, selection: DataSelection, within: Callable[[sa.Connection], None] | None = None) -> list[str]:
        """Deletes the selection, and gives a warning if Qdrant's part has to wait.

        `within` takes the place of `erase_rows`, for a caller that has more to do in the same transaction.
        """
        with self.db.write() as connection:
            self.erasures.exclude_turns(connection, selection.user_id)
            if within:
                within(connection)
            else:
                erase_rows(self.db, connection, selection)
            self.erasures.note(connection, selection)
        with self.db.write() as connection:
            # A turn that began while that was being committed may still have read the rows.
            self.erasures.note(connection, selection)
        warnings = self.flush(selection.user_id)
        self.scrubber.scrub(wait=selection.is_whole)
        return warnings

    def flush(self, user_id: str) -> list[str]:
        """Brings the user's points up to date now, or says why that will happen later."""
        try:
            self.outbox.drain(user_id)
        except StoreUnavailable as error:
            return [f"the change is stored, and will reach Qdrant when it is back: {error}"]
        return []

    def ping(self) -> dict[str, str | None]:
        """For "sql" and "qdrant", what is wrong, or None."""
        faults: dict[str, str | None] = {"sql": None, "qdrant": None}
        try:
            with self.db.read() as connection:
                connection.execute(sa.select(1))
        except StoreUnavailable as error:
            faults["sql"] = str(error)
        try:
            self.vectors.index.names()
            if not faults["sql"] and self.vectors.exists(MEMORY):
                self.vectors.space(MEMORY)
        except StoreUnavailable as error:
            faults["qdrant"] = str(error)
        return faults

    def close(self) -> None:
        self.word_upgrade.close()
        self.outbox.close()
        self.scrubber.resume(rested=True)
        self._resources.close()


def open_stores(settings: Settings, embedder: MemoryEmbedder, *, check_memory: bool = True) -> Stores:
    """Migrates SQL. `embedder` is the local one, which embeds memory too unless EMBED_MODEL names another.

    Without `check_memory`, a `memory_raw` from another embedder is let be, and no worker writes to it.
    """
    with ExitStack() as opened:
        db = open_database(settings)
        opened.callback(db.close)
        index = open_index(settings)
        opened.callback(index.close)
        vectors = Vectors(db, index, memory_embedder(settings, embedder, opened))
        if check_memory:
            _adopt_memory(vectors)
        stores = Stores(db, vectors, Tagger(settings.vb_tag_topics, settings.vb_tag_source_normalize), opened.pop_all())
    if check_memory:
        stores.word_upgrade.start()
        stores.outbox.start()
    return stores


def open_index(settings: Settings) -> Index:
    if settings.qdrant_url is None:
        return EmbeddedIndex(data_folder(settings) / EMBEDDED_FOLDER)
    # Imported here because the client takes a second to load.
    from rag_engine.storage.index_server import connect_server

    return connect_server(settings)


def memory_embedder(settings: Settings, local: MemoryEmbedder, opened: ExitStack) -> MemoryEmbedder:
    if settings.embed_model.strip().lower() in ("local", local.name.lower()):
        return local
    if settings.embed_model.strip().lower() in multilingual_embedder.NAMES:
        return multilingual_embedder.MultilingualEmbedder()
    from rag_engine.llm.remote_embedder import RemoteEmbedder

    remote = RemoteEmbedder(settings)
    opened.callback(remote.close)
    return remote


def _adopt_memory(vectors: Vectors) -> None:
    """A wrong embedder stops the start. A Qdrant that is down does not: chat goes on without it."""
    try:
        if vectors.exists(MEMORY):
            vectors.space(MEMORY)
            vectors.index.add_indexes(MEMORY, vectors.index.unindexed(MEMORY, MEMORY_KEYS))
    except EmbedderMismatch as error:
        raise SettingsError(f"EMBED_MODEL: {error}") from error
    except StoreUnavailable as error:
        log.warning("starting without memory for now: %s", error)
