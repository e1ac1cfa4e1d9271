"""Runs a fine-tuned encoder. Its file holds the tuned layers; the tokenizer and word embeddings come from the hub."""

import json
import os
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rag_engine.errors import ModelError
from rag_engine.policy.schemas import Vectors

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
WEIGHTS = Path(__file__).parent / "weights"
MAX_PARTS = 3
MAX_TOKENS = 512
"""Of all the parts together, with one more than there are parts for the separators."""
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
_START, _END = 0, 2
_PLAIN = {r"\p{Cf}": "", "[‘’]": "'", "[“”]": '"'}
"""Invisible characters would split a word, and the shape of a quotation mark says nothing."""

_loading = threading.Lock()


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]
    """Where each token is in the text, in characters."""


class EncoderInput(NamedTuple):
    """`<s> part </s> part </s> ...`, with an entry for each token. An empty part is left out."""

    ids: NDArray[np.int64]
    parts: NDArray[np.int64]
    """The number of the token's part, from 0."""
    echoes: NDArray[np.int64]
    """Bit n is set if part n is another part and has this token too, in any letter case."""


def hub_file(repository: str, revision: str, name: str, size: str) -> str:
    """The path of one of a model's files. It is downloaded once; after that no request is made."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import httpx
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
        return cached
    try:
        return hf_hub_download(repository, name, revision=revision)
    except (OSError, httpx.HTTPError) as error:
        raise ModelError(
            f"cannot download {repository} ({size}, needed once): check the network, or point HF_HOME "
            f"at a cache that has it ({type(error).__name__})"
        ) from error


def base_file(name: str) -> str:
    return hub_file(REPOSITORY, REVISION, name, "the multilingual encoder, 480 MB")


class Vocabulary:
    """The base model's tokenizer and frozen word embeddings. Safe to share between threads."""

    def __init__(self) -> None:
        from tokenizers import Regex, Tokenizer, normalizers

        self._tokenizer = Tokenizer.from_file(base_file("tokenizer.json"))
        plain = [normalizers.Replace(Regex(old), new) for old, new in _PLAIN.items()]
        self._tokenizer.normalizer = normalizers.Sequence([*plain, self._tokenizer.normalizer])
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A user's "</s>" is text.
        self._table = _mapped(Path(base_file("model.safetensors")), WORD_EMBEDDINGS)

    def tokenize(self, text: str) -> Tokens:
        # A lone surrogate is valid in JSON, and the tokenizer refuses it.
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        return Tokens(encoding.ids, encoding.offsets)

    def spellings(self, ids: Sequence[int]) -> list[str]:
        """Each token's letters, whatever their case and their place in a word."""
        return [str(self._tokenizer.id_to_token(token)).lstrip("▁").casefold() for token in ids]

    def join(self, parts: Sequence[Sequence[int]]) -> EncoderInput:
        """The input for up to MAX_PARTS runs of token ids, which the caller has cut to fit MAX_TOKENS."""
        words = [self.spellings(part) for part in parts]
        known = [{word for word in part if any(map(str.isalnum, word))} for part in words]
        rows = [(_START, 0, 0)]
        for number, part in enumerate(parts):
            for token, word in zip(part, words[number], strict=True):
                echo = sum(1 << other for other in range(len(parts)) if other != number and word in known[other])
                rows.append((token, number, echo))
            if part:
                rows.append((_END, number, 0))
        return EncoderInput(*np.array(rows, np.int64).T.copy())

    def embed(self, ids: NDArray[np.int64]) -> Vectors:
        return np.asarray(self._table[ids])


class Encoder:
    """One tuned model, as `training/tuning.py` exports it. Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        self.vocabulary = load_vocabulary()

    def run(self, parts: Sequence[Sequence[int]]) -> list[Vectors]:
        """The outputs of the model's head for one row."""
        # One row to a run: the model quantises its activations over the whole batch, so neighbours would change a row.
        row = self.vocabulary.join(parts)
        inputs = {"embeddings": self.vocabulary.embed(row.ids), "parts": row.parts, "echoes": row.echoes}
        used = {entry.name: inputs[entry.name][None] for entry in self._session.get_inputs()}
        return [np.asarray(output)[0] for output in self._session.run(None, used)]


def open_session(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    if not path.is_file():
        raise ModelError(f"the weights {path} are missing: install rag-engine again")
    options = onnxruntime.SessionOptions()
    # Turns already run in parallel, and a pool of spinning threads would starve a local chat model.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load_vocabulary() -> Vocabulary:
    """The process's one vocabulary."""
    with _loading:
        return _shared_vocabulary()


@cache
def _shared_vocabulary() -> Vocabulary:
    return Vocabulary()


def _mapped(path: Path, tensor: str) -> Vectors:
    """A float32 tensor of a safetensors file, of which only the rows in use take memory."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))[tensor]
    return np.memmap(path, np.float32, "r", 8 + length + entry["data_offsets"][0], tuple(entry["shape"]))
