"""The local embedder for other languages (EMBED_MODEL), on the encoder that the policy already runs."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rag_engine.llm.embedder import CACHED_TEXTS, MAX_CHARS, MAX_TOKENS
from rag_engine.llm.encoder import REPOSITORY, load_encoder
from rag_engine.policy.schemas import Vectors

NAMES = ("multilingual", REPOSITORY.lower(), REPOSITORY.lower().partition("/")[2])


class MultilingualEmbedder:
    """Safe to share between threads."""

    name = REPOSITORY
    dimensions = 384

    def __init__(self) -> None:
        self._encoder = load_encoder()
        self._cached = lru_cache(CACHED_TEXTS)(self._encode)

    def embed(self, texts: Sequence[str]) -> Vectors:
        rows = [self._cached(text[:MAX_CHARS]) for text in texts]
        return np.array(rows, dtype=np.float32).reshape(len(rows), self.dimensions)

    def _encode(self, text: str) -> Vectors:
        tokenize = self._encoder.vocabulary.tokenize
        ids = tokenize(text).ids[:MAX_TOKENS] or tokenize(".").ids
        pooled: Vectors = self._encoder.states(ids)[:, -self.dimensions :].sum(axis=0, dtype=np.float32)
        return pooled / np.linalg.norm(pooled)
