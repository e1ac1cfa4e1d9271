"""The pinned local sentence embedder."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from rag_engine.llm.model_files import hub_file, open_session
from rag_engine.policy.schemas import Vectors

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MAX_TOKENS = 256
MAX_CHARS = MAX_TOKENS * 16
"""Text beyond this cannot reach the model, so it is neither tokenised nor kept as a cache key."""
CACHED_TEXTS = 8192

_loading = threading.Lock()


def model_file(name: str) -> str:
    return hub_file(REPOSITORY, REVISION, name, "the embedder, 23 MB")


class LocalEmbedder:
    """Safe to share between threads."""

    name = REPOSITORY
    dimensions = 384

    def __init__(self) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(model_file("tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._session = open_session(Path(model_file("onnx/model_quantized.onnx")))
        self._cached = lru_cache(CACHED_TEXTS)(self._encode)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit-length row for each text, from its first 256 tokens."""
        rows = [self._cached(text[:MAX_CHARS]) for text in texts]
        return np.array(rows, dtype=np.float32).reshape(len(rows), self.dimensions)

    def count_tokens(self, texts: Sequence[str]) -> int:
        """The tokens that the model sees of these texts."""
        return sum(len(self._token_ids(text[:MAX_CHARS])) for text in texts)

    def _token_ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def _encode(self, text: str) -> Vectors:
        # One text to a run: the model quantises its activations over the whole batch, so neighbours would change a row.
        ids = np.array([self._token_ids(text)], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        pooled: Vectors = self._session.run(None, inputs)[0][0].sum(axis=0)
        return pooled / np.linalg.norm(pooled)


def load_embedder() -> LocalEmbedder:
    """The process's one embedder."""
    with _loading:
        return _shared()


@cache
def _shared() -> LocalEmbedder:
    return LocalEmbedder()
