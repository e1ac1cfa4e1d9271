"""How often retrieval finds the answer to a question, and what a large corpus costs a turn."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
from rich.console import Console
from rich.progress import Progress

from rag_engine.errors import BadInput, FileError
from rag_engine.evaluation.bench.common import BenchFigure, calm_messages
from rag_engine.evaluation.bench.turns import SCOPE, growth
from rag_engine.llm.embedder import load_embedder
from rag_engine.memory.context import Query
from rag_engine.memory.corpus_search import BUDGET_CHARS
from rag_engine.memory.documents.extraction import read_file
from rag_engine.memory.documents.folder import as_sent, compare
from rag_engine.memory.retriever import UnifiedRetriever
from rag_engine.runtime.engine import Engine
from rag_engine.settings import load_settings
from rag_engine.storage.corpus import digest
from rag_engine.storage.corpus_files import FILE_KEY
from rag_engine.storage.index import Point
from rag_engine.storage.index_embedded import EmbeddedIndex
from rag_engine.storage.stores import Stores, open_stores
from rag_engine.textfiles import read_json_lines

COLLECTION = "bench"
QUERY_TOP_K = 5
"""The default of `/rag/query`."""
_VOCABULARY = 50_000
_PASSAGE_WORDS = 60


def answers_found(documents: Sequence[Path], questions: Path) -> list[BenchFigure]:
    """With the environment's embedder and retrieval settings, on embedded stores of its own."""
    asked = _read_questions(questions)
    with TemporaryDirectory(prefix="rag-bench-") as folder:
        own = {"postgres_dsn": None, "qdrant_url": None, "rag_corpus_denylist": (), "rag_corpus_prefix_allow": ""}
        settings = load_settings(rag_data_dir=Path(folder), **own)
        with (
            closing(open_stores(settings, load_embedder())) as stores,
            Progress(console=Console(stderr=True)) as progress,
        ):
            figures = [
                BenchFigure("Questions", len(asked)),
                BenchFigure("Passages", _ingest(stores, documents, progress)),
            ]
            retriever = UnifiedRetriever(stores, settings)
            for label, top_k in (("", None), (f", top_k {QUERY_TOP_K}", QUERY_TOP_K)):
                results = [_ask(retriever, *pair, top_k) for pair in progress.track(asked, description="Asking")]
                found, sizes = zip(*results, strict=True)
                figures += [
                    BenchFigure(f"Answer found within {BUDGET_CHARS:,} characters{label}", 100 * fmean(found), "%"),
                    BenchFigure(f"Mean characters retrieved{label}", fmean(sizes)),
                ]
    return figures


def _read_questions(path: Path) -> list[tuple[str, str]]:
    asked = []
    for line, record in read_json_lines(path):
        fields = {key.strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else {}
        question, answer = (fields.get(key) for key in ("question", "answer"))
        if not (isinstance(question, str) and isinstance(answer, str | int | float) and str(answer).strip()):
            raise FileError(path, line, 'each line must be an object such as {"question": "...", "answer": "..."}')
        asked.append((question, " ".join(str(answer).split())))
    if not asked:
        raise FileError(path, None, "has no questions")
    return asked


def _ingest(stores: Stores, documents: Sequence[Path], progress: Progress) -> int:
    changes, count = compare(documents, []), 0
    skipped = [f"{file.name}: {cause}" for file, cause in changes.skipped]
    task = progress.add_task("Ingesting")

    def report(done: int, total: int) -> None:
        progress.update(task, completed=done, total=total)

    for file in changes.send:
        key, name = digest(as_sent(file.path)), as_sent(file.name)
        try:
            found, _ = read_file(name, file.path.read_bytes(), key, COLLECTION)
        except BadInput as error:
            skipped.append(str(error))
            continue
        stores.corpus.replace(COLLECTION, FILE_KEY, [key], found, progress=report)
        count += len(found)
    if not count:
        raise BadInput(f"--documents: {skipped[0] if skipped else 'they have no text'}")
    for cause in skipped:
        progress.console.print(f"skipped {cause}", markup=False)
    return count


def _ask(retriever: UnifiedRetriever, question: str, answer: str, top_k: int | None) -> tuple[bool, int]:
    """Whether a passage within the budget has the answer, and how many characters were retrieved."""
    context = retriever.retrieve(Query(scope=SCOPE, text=question, now=datetime.now(UTC), top_k=top_k, personal=False))
    if context.warnings:
        raise BadInput(context.warnings[0])
    texts = [fact.text for fact in context.facts]
    within = (text for text, total in zip(texts, accumulate(map(len, texts)), strict=True) if total <= BUDGET_CHARS)
    return any(answer in " ".join(text.split()) for text in within), sum(map(len, texts))


async def passages(small: int, large: int, turns: int) -> list[BenchFigure]:
    return await growth("passages", _fill, small, large, turns)


def _fill(engine: Engine, count: int) -> None:
    """Vectors scattered around real ones, since embedding 100,000 texts would take most of the run."""
    messages, noise = calm_messages(3), np.random.default_rng(0)
    samples = [next(messages) for _ in range(100)]
    centres, texts = load_embedder().embed(samples), _zipf_texts(samples, noise)
    vectors = engine.stores.vectors
    for _ in range(count // len(centres)):
        rows = centres + noise.normal(scale=0.04, size=centres.shape)
        batch = [next(texts) for _ in rows]
        payloads = zip(batch, rows.tolist(), strict=True)
        vectors.put(COLLECTION, [Point(str(uuid4()), {"text": t, "document_id": "0"}, r) for t, r in payloads], batch)
    if isinstance(vectors.index, EmbeddedIndex):
        vectors.index.settle()


def _zipf_texts(samples: Sequence[str], noise: np.random.Generator) -> Iterator[str]:
    """Words as unevenly frequent as real ones. Those of the messages are among the commonest thousand."""
    vocabulary = [f"w{number:x}".translate(str.maketrans("0123456789", "ghjklmnpqr")) for number in range(_VOCABULARY)]
    known = sorted({word for sample in samples for word in sample.split() if word.isalpha()})
    for rank, word in zip(noise.choice(1000, len(known), replace=False), known, strict=True):
        vocabulary[rank] = word
    bounds = np.cumsum(1 / np.arange(10, _VOCABULARY + 10))
    while True:
        yield " ".join(vocabulary[rank] for rank in bounds.searchsorted(noise.random(_PASSAGE_WORDS) * bounds[-1]))
