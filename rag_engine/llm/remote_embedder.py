"""The memory embedder on an OpenAI-compatible server (EMBED_MODEL)."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np
import openai
from openai.types import CreateEmbeddingResponse
from semantic_text_splitter import TextSplitter

from rag_engine.errors import BadInput, SettingsError, StoreUnavailable
from rag_engine.llm.breaker import Breaker
from rag_engine.policy.schemas import Vectors
from rag_engine.settings import Settings
from rag_engine.size_limits import MAX_MESSAGE_CHARS

MAX_BYTES = 8_000
"""A token is at least a byte, so this fits the 8,191 tokens of OpenAI's embedders."""
SHORT_BYTES = 500
"""The second try, for a server whose model takes 512 tokens and refuses more."""
BATCH = 32
"""With MAX_BYTES, this fits the 300,000 tokens that OpenAI takes in one request."""
CACHE_BYTES = 32 * 1024 * 1024
TIMEOUT_SECONDS = 10
PROBE = "hello"
REFUSALS = (400, 413, 422)


class RemoteEmbedder:
    """Safe to share between threads. A failure reads as StoreUnavailable: either way, memory is out for now."""

    def __init__(self, settings: Settings) -> None:
        if settings.uses_local_model:
            raise SettingsError(f"EMBED_MODEL: {settings.embed_model} needs OPENAI_BASE_URL or OPENAI_API_KEY")
        self.name = settings.embed_model.strip()
        key = settings.openai_api_key
        self._client = openai.OpenAI(
            base_url=settings.openai_base_url,
            api_key=key.get_secret_value() if key else "unused",
            timeout=min(TIMEOUT_SECONDS, settings.model_timeout),
            max_retries=min(1, settings.model_retries),
        )
        self._dimensions = 0
        self._cache: OrderedDict[bytes, Vectors] = OrderedDict()
        self._lock = threading.Lock()
        self._breaker = Breaker(lambda: self._create([PROBE]))

    @property
    def dimensions(self) -> int:
        """Asked of the server once, since one that only borrows a model's name may give another size."""
        if not self._dimensions:
            try:
                self._request([PROBE])
            except BadInput as error:
                raise StoreUnavailable(str(error)) from error
        return self._dimensions

    def embed(self, texts: Sequence[str]) -> Vectors:
        cut = [text[:MAX_MESSAGE_CHARS] for text in texts]
        with self._lock:
            rows = {text: self._cache[key] for text in cut if (key := _key(text)) in self._cache}
        missing = [text for text in dict.fromkeys(cut) if text not in rows]
        if missing:
            rows |= zip(missing, _in_parts(missing, MAX_BYTES, self._fetch), strict=True)
        self._remember(rows)
        return np.array([rows[text] for text in cut], dtype=np.float32).reshape(len(cut), self.dimensions)

    def close(self) -> None:
        self._breaker.close()
        self._client.close()

    def _remember(self, rows: dict[str, Vectors]) -> None:
        with self._lock:
            for text, row in rows.items():
                self._cache[key := _key(text)] = row.copy()
                self._cache.move_to_end(key)
                if len(self._cache) * row.nbytes > CACHE_BYTES:
                    self._cache.popitem(last=False)

    def _fetch(self, texts: list[str]) -> Vectors:
        try:
            return self._request(texts)
        except BadInput:
            if len(texts) > 1:
                return np.concatenate([self._fetch([text]) for text in texts])
            return _in_parts(texts, SHORT_BYTES, self._request)

    def _request(self, texts: list[str]) -> Vectors:
        started = self._breaker.admit()
        try:
            ordered = sorted(self._create(texts).data, key=lambda item: item.index or 0)
            return self._checked(np.array([item.embedding for item in ordered], dtype=np.float32), len(texts))
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            # The server's own words are left out: some echo the key.
            status = getattr(error, "status_code", None)
            unreachable = isinstance(error, openai.APIConnectionError)
            cause = f"answered {status}" if status else "cannot be reached" if unreachable else "gave no usable vectors"
            failure = f"the embedder {self.name} (EMBED_MODEL) {cause}"
            raise (BadInput(failure) if status in REFUSALS else self._breaker.failed(started, failure)) from error

    def _create(self, texts: list[str]) -> CreateEmbeddingResponse:
        """The SDK asks for base64 by default, which not every server has."""
        return self._client.embeddings.create(model=self.name, input=texts, encoding_format="float")

    def _checked(self, rows: Vectors, count: int) -> Vectors:
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        if rows.shape != (count, self._dimensions or rows.shape[1]) or not np.all(np.isfinite(lengths) & (lengths > 0)):
            raise ValueError("wrong shape, or not finite")
        self._dimensions = rows.shape[1]
        return np.asarray(rows / lengths, dtype=np.float32)


def _in_parts(texts: list[str], size: int, embed: Callable[[list[str]], Vectors]) -> Vectors:
    """A text of more bytes than `size` gets the mean of its parts' vectors, each weighted by its length."""
    split = [_parts(text, size) for text in texts]
    parts = list(dict.fromkeys(part for each in split for part in each))
    batches = (embed(parts[start : start + BATCH]) for start in range(0, len(parts), BATCH))
    rows = dict(zip(parts, (row for batch in batches for row in batch), strict=True))
    sums = np.array([np.sum([rows[part] * (len(part) or 1) for part in each], axis=0) for each in split])
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), dtype=np.float32)


def _parts(text: str, size: int) -> list[str]:
    if len(text.encode()) <= size:
        return [text]
    return TextSplitter.from_callback(lambda part: len(part.encode()), size).chunks(text) or [" "]


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
