"""One collection of embedded Qdrant on disk.

Its folder holds `collection.json`, which names the live shard beside it. Slow work builds a second shard while the
first goes on serving, and then replaces that file, so a crash at any moment leaves one whole shard.
"""

import json
import logging
import shutil
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import qdrant_edge as edge

from rag_engine.errors import StoreUnavailable
from rag_engine.storage.index import PAGE, TENANT_KEY, WORDS

log = logging.getLogger(__name__)

MANIFEST = "collection.json"
UNINDEXED_POINTS = 8_000
"""With more points than this outside the search graph, it is extended."""
CHECK_EVERY = 1_000

# Building the graph holds the interpreter's lock for many seconds, so another interpreter does it.
_OPTIMISE = "import sys, qdrant_edge; s = qdrant_edge.EdgeShard.load(sys.argv[1]); s.optimize(); s.close()"


class Shard:
    def __init__(self, folder: Path, size: int | None = None, keys: Sequence[str] = ()) -> None:
        """Opens the collection, or with a `size` makes it."""
        self._folder = folder
        self._using = threading.Lock()
        self._writing = threading.Lock()
        self._replacing = threading.Lock()
        self._missed: list[edge.UpdateOperation] | None = None
        self._optimiser: threading.Thread | None = None
        self._interrupt = threading.Event()
        self._written = 0
        self._left_out = 0
        self.has_words = True
        with self._failures():
            if size is None:
                manifest = json.loads((folder / MANIFEST).read_text())
                self.size, self.keys, self._path = manifest["size"], manifest["keys"], folder / manifest["shard"]
                self.has_words = manifest.get("words", False)
                self._live = edge.EdgeShard.load(str(self._path))
            else:
                self.size, self.keys, self._path = size, list(keys), self._new_path()
                self._live = self._create(self._path)
                self._publish(self._path)
            self._remove_leftovers()
        self._optimise_if_due()

    @contextmanager
    def use(self) -> Iterator[edge.EdgeShard]:
        with self._using, self._failures():
            yield self._live

    def update(self, operation: edge.UpdateOperation, points: int = 1) -> None:
        with self._writing, self.use() as live:
            live.update(operation)
            if self._missed is not None:
                self._missed.append(operation)
            self._written += points
        if self._written >= CHECK_EVERY:
            self._optimise_if_due()

    def add_words(self) -> None:
        self._stop_optimiser()
        with self._replacing:
            self.update(edge.UpdateOperation.create_sparse_vector(WORDS, edge.Modifier.Idf))
            with self.use() as live:
                live.flush()
                self.has_words = True
                self._publish(self._path)

    def pages(self, where: edge.Filter | None = None, with_vector: bool = False) -> Iterator[list[edge.Record]]:
        offset = None
        while True:
            with self.use() as live:
                records, offset = live.scroll(edge.ScrollRequest(offset, PAGE, where, True, with_vector))
            yield records
            if offset is None:
                return

    def scrub(self) -> None:
        """Deleted text stays in a shard's log and pages, so the living points move to a new shard."""
        self._stop_optimiser()
        self._replace(self._copy_points)
        self._left_out = 0
        self._optimise_if_due()

    def settle(self) -> None:
        """Waits until the search graph has caught up."""
        for _ in range(2):
            self._optimise_if_due()
            if self._optimiser:
                self._optimiser.join()

    def close(self) -> None:
        self._stop_optimiser()
        with self._replacing, self.use() as live:
            live.close()

    def _optimise_if_due(self) -> None:
        with self.use() as live:
            self._written = 0
            idle = not (self._optimiser and self._optimiser.is_alive())
            if idle and self._unindexed(live) - self._left_out > UNINDEXED_POINTS:
                self._interrupt = threading.Event()
                self._optimiser = threading.Thread(target=self._optimise, name="rag-optimiser", daemon=True)
                self._optimiser.start()

    def _optimise(self) -> None:
        try:
            self._replace(self._optimised_copy)
        except StoreUnavailable as error:
            log.warning("searches stay exact, but slower: %s", error)

    def _stop_optimiser(self) -> None:
        self._interrupt.set()
        if self._optimiser:
            self._optimiser.join()

    def _replace(self, build: Callable[[Path], edge.EdgeShard | None]) -> None:
        with self._replacing, self._failures():
            path = self._new_path()
            missed: list[edge.UpdateOperation] = []
            self._missed = missed
            try:
                if (built := build(path)) is None:
                    return
                with self._writing:
                    for operation in missed:
                        built.update(operation)
                    built.flush()
                    self._publish(path)
                    with self._using:
                        old, self._live, self._path = self._live, built, path
                old.close()
            finally:
                with self._writing:
                    self._missed = None
                self._remove_leftovers()

    def _copy_points(self, path: Path) -> edge.EdgeShard:
        built = self._create(path)
        for records in self.pages(with_vector=True):
            points = [edge.Point(record.id, record.vector or {}, record.payload) for record in records]
            built.update(edge.UpdateOperation.upsert_points(points))
        return built

    def _optimised_copy(self, path: Path) -> edge.EdgeShard | None:
        with self._writing:
            with self.use() as live:
                live.flush()
            shutil.copytree(self._path, path)
        with subprocess.Popen([sys.executable, "-P", "-c", _OPTIMISE, str(path)], stderr=subprocess.DEVNULL) as child:
            while child.poll() is None:
                if self._interrupt.wait(0.1):
                    child.kill()
                    return None
        if child.returncode:
            raise OSError(f"its optimiser ended with status {child.returncode}")
        built = edge.EdgeShard.load(str(path))
        # Points with no vector never join the graph, and must not set off the optimiser again and again.
        self._left_out = self._unindexed(built)
        return built

    def _create(self, path: Path) -> edge.EdgeShard:
        path.mkdir(parents=True)
        sparse = {WORDS: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)} if self.has_words else None
        config = edge.EdgeConfig(edge.EdgeVectorParams(self.size, edge.Distance.Cosine), sparse)
        shard = edge.EdgeShard.create(str(path), config)
        for key in self.keys:
            params = edge.KeywordIndexParams(is_tenant=key == TENANT_KEY)
            shard.update(edge.UpdateOperation.create_field_index(key, params))
        return shard

    def _unindexed(self, shard: edge.EdgeShard) -> int:
        """Qdrant's count of indexed vectors includes the sparse ones, which are indexed as they come."""
        info = shard.info()
        sparse = edge.CountRequest(exact=True, filter=edge.Filter(must=[edge.HasVectorCondition(WORDS)]))
        return info.points_count - info.indexed_vectors_count + (shard.count(sparse) if self.has_words else 0)

    def _new_path(self) -> Path:
        return self._folder / uuid.uuid4().hex

    def _publish(self, path: Path) -> None:
        draft = self._folder / f"{MANIFEST}.new"
        manifest = {"size": self.size, "keys": self.keys, "words": self.has_words, "shard": path.name}
        draft.write_text(json.dumps(manifest))
        draft.replace(self._folder / MANIFEST)

    def _remove_leftovers(self) -> None:
        for path in self._folder.iterdir():
            if path.is_dir() and path != self._path:
                shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable:
            raise
        except Exception as error:  # The bindings raise the base class.
            raise StoreUnavailable(
                f"the embedded Qdrant collection in {self._folder} is unavailable: {error}"
            ) from error
