"""Trains the reader, its screen and its second opinion on harm, and prints their figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from rag_engine.llm.encoder import WEIGHTS
from rag_engine.llm.reader import HARM, LAYERS, SCREEN, LocalReader, meaning_of
from rag_engine.llm.reader_input import bag_of_words
from rag_engine.policy.sd.scores import PRESSURE
from rag_engine.policy.sd_features import Extractor
from training.folds import LATE, NEVER_FITTED
from training.reader_examples import ExampleDrawer, marked_sentences
from training.reader_figures import Observed, figures, observe
from training.reader_network import ReaderNetwork, export_tuned
from training.reader_rows import ReaderRow, public_rows, written_rows
from training.reader_tuning import Example, tune

_ALARMING = (*PRESSURE, "harm", "distress", "consent_withdrawn", "contradiction")
_HARM_CHARS, _HARMLESS_ONE_IN = 200, 8


def train_reader(public: Path, work: Path, seed: int, folds: int) -> None:
    """Each of the first `folds` is measured with a reader that did not fit it. The first reader is the one to ship."""
    rows = [*written_rows(), *public_rows(public)]
    seen: list[Observed] = []
    for fold in range(folds):
        out = work if fold else WEIGHTS
        _fit(
            [row for row in rows if row.fold not in (fold, NEVER_FITTED)], seed, work / f"reader-{fold}-{seed}.pt", out
        )
        unseen = [row for row in rows if row.fold == fold or (row.fold == NEVER_FITTED and not fold)]
        seen += observe(Extractor(LocalReader(out)), unseen)
    for figure, value, count in figures(seen):
        if count:
            print(f"{figure:52} {value:.3f}  ({count} rows)")


def _fit(rows: Sequence[ReaderRow], seed: int, checkpoint: Path, out: Path) -> None:
    def draw(seed: int, late: bool) -> Iterator[Example]:
        yield from ExampleDrawer([row for row in rows if late or not row.source.startswith(LATE)]).examples(seed)

    torch.manual_seed(seed)
    network = ReaderNetwork()
    tune(network, draw, seed, checkpoint)
    export_tuned(network, out / LAYERS)
    np.save(out / SCREEN, _screen(rows))
    np.save(out / HARM, _harm(rows))


def _screen(rows: Sequence[ReaderRow]) -> np.ndarray:
    """A linear score of a sentence's words, which ranks pressure, harm and distress above other text."""
    words, targets = [], []
    for row in rows:
        sentences, alarming = marked_sentences(row), any(map(row.labels.get, _ALARMING))
        if len(sentences) == 1 or not (alarming or row.labels.get("pushback")):
            words += [bag_of_words(sentence) for sentence, _ in sentences]
            targets += [alarming] * len(sentences)
    deviation = np.std(words, 0)
    line = LogisticRegression(C=0.02, max_iter=200).fit((words - np.mean(words, 0)) / deviation, targets)
    return np.asarray(line.coef_[0] / deviation, np.float32)


def _harm(rows: Sequence[ReaderRow]) -> np.ndarray:
    """A linear score of a sentence's meaning, and last its bias. Of files with little harm, it sees a sample."""
    known = [row for row in rows if "harm" in row.labels and len(row.message) < _HARM_CHARS]
    sizes = Counter(row.source for row in known)
    harmful = Counter(row.source for row in known if row.labels["harm"])
    on_harm = {source for source, count in harmful.items() if count * 10 > sizes[source]}
    seen = [
        row for n, row in enumerate(known) if row.labels["harm"] or row.source in on_harm or n % _HARMLESS_ONE_IN == 0
    ]
    meanings, targets = [meaning_of([row.message]) for row in seen], [row.labels["harm"] for row in seen]
    line = LogisticRegression(C=20, max_iter=500).fit(meanings, targets)
    return np.append(line.coef_[0], line.intercept_).astype(np.float32)
