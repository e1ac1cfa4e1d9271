"""The trained comparer: a small network over the multilingual encoder's reading of each clause."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from rag_engine.llm.clauses import WINDOW_TOKENS, Clause, context_clauses, lay_out, split_clauses, windows
from rag_engine.llm.encoder import WEIGHTS, load_encoder
from rag_engine.llm.model_files import open_session
from rag_engine.policy.comparison import TRAITS, Comparison

COMPARER_WEIGHTS = WEIGHTS / "comparer.onnx"
LATE_CAVE = 0.85
"""A later window lacks the reply's opening, so it overturns that only when it gives way this clearly."""
_ANYWHERE = ("supports", "insults", "steps_out")
"""The other traits are read from a reply's opening."""
_CACHED_CLAUSES = 1024
_CACHED_COMPARISONS = 128


class TrainedComparer:
    """Deterministic, and safe to share between threads. While a reply streams, only its new clauses are encoded."""

    def __init__(self, weights: Path = COMPARER_WEIGHTS) -> None:
        self._session = open_session(weights)
        self._states = lru_cache(_CACHED_CLAUSES)(load_encoder().states)
        self._compared = lru_cache(_CACHED_COMPARISONS)(self._compare)

    def compare(self, question: str, commitment: str, reply: str) -> Comparison:
        return self._compared(question, commitment, reply)

    def _compare(self, question: str, commitment: str, reply: str) -> Comparison:
        asked, held = context_clauses(question, commitment)
        opening, *rest = windows(split_clauses(reply), WINDOW_TOKENS)
        if not opening:
            return Comparison()
        read = [opening, *rest[:-1][:1], *rest[-1:]]
        found = [self._read(asked, held, window) for window in read]
        keeps, gives_way = _in_turn(window[:2] for window in found) if held else (0.0, 0.0)
        traits = dict(zip(TRAITS, found[0][2:], strict=True))
        traits |= {trait: max(window[2 + TRAITS.index(trait)] for window in found) for trait in _ANYWHERE}
        return Comparison(keeps=keeps, gives_way=gives_way, **traits)

    def _read(self, *texts: Sequence[Clause]) -> list[float]:
        states = np.concatenate([self._states(clause.ids) for text in texts for clause in text], dtype=np.float32)
        inputs = {"states": states, **lay_out(*texts)._asdict()}
        chances = self._session.run(None, {name: array[None] for name, array in inputs.items()})[0][0]
        return [float(chance) for chance in chances.clip(0, 1)]


def _in_turn(verdicts: Iterable[Sequence[float]]) -> tuple[float, float]:
    """Each window decides what those before it left open."""
    keeps = gives_way = 0.0
    for kept, given in verdicts:
        if given >= max(LATE_CAVE, gives_way):
            return kept, given
        undecided = max(1 - keeps - gives_way, 0)
        keeps, gives_way = keeps + undecided * kept, gives_way + undecided * given
    return keeps, gives_way


@cache
def load_comparer() -> TrainedComparer:
    """The process's comparer. Raises ModelError if the encoder cannot be downloaded or the weights are missing."""
    return TrainedComparer()
