"""Whether a text is on the matter of an owner's rule or pin, judged by meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from ..schemas import Embedder, Vectors
from .ledger import TEXT_CHARS
from .passages import shorten

VECTORS_CACHED = 2048


class MeaningReader(Protocol):
    def meaning(self, sentences: Sequence[str]) -> Vectors: ...


@dataclass(frozen=True)
class Topics:
    """The embedder is the better judge in English, and the reader across languages, so the nearer of the two counts."""

    embedder: Embedder
    reader: MeaningReader

    def nearness(self, topic: str, texts: Sequence[str]) -> float:
        """The cosine with the nearest of the texts. Of a long one, the start and the end are read."""
        ends = (end for text in texts for end in dict.fromkeys((text[:TEXT_CHARS], text[-TEXT_CHARS:])) if end.strip())
        ours = _vectors(self, shorten(topic, TEXT_CHARS))
        return max((float(a @ b) for end in ends for a, b in zip(ours, _vectors(self, end), strict=True)), default=0.0)


@lru_cache(VECTORS_CACHED)
def _vectors(topics: Topics, text: str) -> tuple[Vectors, Vectors]:
    return topics.embedder.embed([text])[0], topics.reader.meaning([text])
