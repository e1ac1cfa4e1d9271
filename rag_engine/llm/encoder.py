"""The multilingual base model, untuned. Its layers ship here, and its words come from the hub."""

import json
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rag_engine.llm.model_files import hub_file, open_session
from rag_engine.policy.schemas import Vectors

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
WEIGHTS = Path(__file__).parent / "weights"
SENTENCE_ENCODER = WEIGHTS / "sentences.onnx"
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
START, END = 0, 2
_PLAIN = {r"\p{Cf}": "", "[‘’]": "'", "[“”]": '"'}
"""Invisible characters would split a word, and the shape of a quotation mark says nothing."""

_loading = threading.RLock()


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]
    """Where each token is in the text, in characters."""


def base_file(name: str) -> str:
    return hub_file(REPOSITORY, REVISION, name, "the multilingual encoder, 480 MB")


class Vocabulary:
    """The base model's tokenizer and word embeddings. Safe to share between threads."""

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
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        return Tokens(encoding.ids, encoding.offsets)

    def spellings(self, ids: Sequence[int]) -> list[str]:
        """Each token's letters, whatever their case and their place in a word."""
        return [str(self._tokenizer.id_to_token(token)).lstrip("▁").casefold() for token in ids]

    def embed(self, ids: Sequence[int]) -> Vectors:
        return np.asarray(self._table[list(ids)])


class Encoder:
    """The base model, as `training/sentence_encoder.py` exports it. Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        self.vocabulary = load_vocabulary()

    def states(self, ids: Sequence[int]) -> Vectors:
        """For each of up to 510 tokens, its state in the middle layer and then in the last."""
        # One text to a run: the model quantises its activations over the whole batch, so neighbours would change it.
        embeddings = self.vocabulary.embed([START, *ids, END])
        return np.asarray(self._session.run(None, {"embeddings": embeddings[None]})[0][0, 1:-1], np.float16)


def load_encoder() -> Encoder:
    """The process's one encoder."""
    with _loading:
        return _shared_encoder()


@cache
def _shared_encoder() -> Encoder:
    return Encoder(SENTENCE_ENCODER)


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
