"""The pinned local entailment model, which says whether one sentence contradicts another."""

import os
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from rag_engine.errors import ModelError
from rag_engine.policy.schemas import Vectors

REPOSITORY = "cross-encoder/nli-deberta-v3-xsmall"
REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"
GRAPH_VERSION = 1
"""Raise it when `deberta.py` changes, so that graphs in users' caches are written again."""
CACHED_PAIRS = 4096
MAX_CHARS = 1000
"""Longer text would be cut by the tokenizer anyway."""


class LocalEntailment:
    """Thread-safe. The model is fetched, converted and loaded on first use."""

    def __init__(self, cache_dir: Path) -> None:
        self._folder = cache_dir / "entailment" / f"{REVISION[:12]}-{GRAPH_VERSION}"
        self._lock = threading.Lock()
        self._parts: tuple[Any, Any] | None = None
        self._judge = lru_cache(CACHED_PAIRS)(self._run)

    def judge(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        rows = [self._judge(premise[:MAX_CHARS], hypothesis[:MAX_CHARS]) for premise, hypothesis in pairs]
        return np.array(rows, np.float32).reshape(-1, 3)

    def _run(self, *pair: str) -> Vectors:
        tokenizer, session = self._loaded()
        # A lone surrogate is valid in JSON, and the tokenizer refuses it.
        tokens = tokenizer.encode(*(text.encode(errors="replace").decode() for text in pair)).ids
        return np.asarray(session.run(None, {"tokens": np.array(tokens, np.int64)})[0][0])

    def _loaded(self) -> tuple[Any, Any]:
        with self._lock:
            if self._parts is None:
                self._parts = _open(self._folder)
            return self._parts


@cache
def load_entailment(cache_dir: Path) -> LocalEntailment:
    """One for each cache folder in the process. It returns at once."""
    return LocalEntailment(cache_dir)


def _open(folder: Path) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    graph, vocabulary = folder / "model.onnx", folder / "tokenizer.json"
    if not graph.exists():
        _convert(graph, vocabulary)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Turns already run side by side, and a local chat model needs the other cores.
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return Tokenizer.from_file(str(vocabulary)), session


def _convert(graph: Path, vocabulary: Path) -> None:
    """The graph appears last and by a rename, so a conversion that is cut short is simply done again."""
    from httpx import HTTPError
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer

    from rag_engine.llm.deberta import MAX_TOKENS, write_graph

    try:
        graph.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(graph.with_suffix(".lock")):
            if graph.exists():
                return
            files = ["config.json", "model.safetensors", "tokenizer.json"]
            source = Path(snapshot_download(REPOSITORY, revision=REVISION, allow_patterns=files))
            tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
            tokenizer.no_padding()
            tokenizer.enable_truncation(MAX_TOKENS)
            tokenizer.save(str(vocabulary))
            partial = graph.with_suffix(".partial")
            write_graph(source, partial)
            partial.replace(graph)
    except (OSError, HTTPError) as error:
        raise ModelError(f"cannot prepare the entailment model {REPOSITORY} in {graph.parent}: {error}") from error
