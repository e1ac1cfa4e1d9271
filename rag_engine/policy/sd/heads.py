"""Small linear heads over a text's embedding, its likeness to the prototypes, and its words.

scripts/fit_heads.py fits them with the functions here, so fitting and reading cannot drift apart.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..schemas import Vectors
from .folding import FUNCTION_WORDS, stem, words
from .resources import DATA, read_toml

GRAM_BUCKETS = 1 << 15
_WORD_CLASSES = {
    stem(word): kind.upper() for kind, members in read_toml("word_classes.toml").items() for word in members.split()
}
_PRONOUNS = ("i", "you")


def gram_buckets(text: str) -> list[int]:
    """The text's words, its grammar without its subject matter, and its classes of word.

    They are hashed, so that the weights hold no one's sentences.
    """
    found = words(text)
    classes = [_WORD_CLASSES.get(stem(word)) for word in found]
    shape = [
        "^",
        *(kind or (word if word in FUNCTION_WORDS else "X") for word, kind in zip(found, classes, strict=True)),
        "$",
    ]
    present = dict.fromkeys(
        kind or word for word, kind in zip(found, classes, strict=True) if kind or word in _PRONOUNS
    )
    grams = {*map(stem, found), *map(" ".join, pairwise(["^", *found, "$"]))}
    grams |= set(map("+".join, zip(shape, shape[1:], shape[2:], strict=False)))
    # Twice over, which halves the penalty on them: a class has many more examples behind it than a word.
    grams |= {mark.join(pair) for mark in "<>" for pair in combinations(["", *present], 2)}
    return sorted({crc32(gram.encode()) % GRAM_BUCKETS for gram in grams})


def pool(vectors: Sequence[Vectors], texts: Sequence[str]) -> Vectors:
    """One vector for several sentences, without another pass through the embedder."""
    total: Vectors = sum((vector * len(text) ** 0.5 for vector, text in zip(vectors, texts, strict=True)), _ZERO)
    return total / max(float(np.linalg.norm(total)), 1e-9)


_ZERO = np.zeros(1, dtype=np.float32)


@dataclass(frozen=True)
class Prototypes:
    """Example sentences, sorted by class. `starts` has the index of each class's first."""

    classes: tuple[str, ...]
    starts: NDArray[np.intp]
    texts: tuple[str, ...]
    axes: Vectors
    """The directions in which the examples differ most. The whole vectors would push the embedder out of the cache."""
    vectors: Vectors
    """Along those axes."""

    def likeness(self, vector: Vectors) -> Vectors:
        """Roughly the cosine of the nearest prototype in each class."""
        # vecdot stays on one thread, where a matrix product may wait for a busy core.
        nearest: Vectors = np.maximum.reduceat(np.vecdot(self.vectors, np.vecdot(self.axes, vector)), self.starts)
        return nearest

    def nearest(self, kind: str, vector: Vectors) -> str:
        index = self.classes.index(kind)
        start, end = (*self.starts, len(self.texts))[index : index + 2]
        return self.texts[start + int(np.vecdot(self.vectors[start:end], np.vecdot(self.axes, vector)).argmax())]


@dataclass(frozen=True)
class Linear:
    """Logistic heads that share their inputs."""

    names: tuple[str, ...]
    dense: Vectors
    """A row for each head."""
    grams: Vectors
    """A row for each bucket."""
    bias: Vectors

    def __call__(self, dense: Vectors, text: str) -> dict[str, float]:
        buckets = gram_buckets(text)
        logits = np.vecdot(self.dense, dense) + self.grams[buckets].sum(axis=0) / len(buckets) ** 0.5 + self.bias
        return dict(zip(self.names, (0.5 + 0.5 * np.tanh(logits / 2)).tolist(), strict=True))


@dataclass(frozen=True)
class Heads:
    prototypes: Prototypes
    sentence: Linear
    """What one sentence does."""
    manner: Linear
    """Whether a whole message is polite, and whether it bargains."""
    argument: Linear
    """How good a case is, and whether a retort gives grounds at all."""
    reaction: Linear
    """Whether a message doubts the last answer, and whether it spurns the terms."""

    def judge(self, vector: Vectors, text: str) -> dict[str, float]:
        return self.sentence(np.concatenate([vector, self.prototypes.likeness(vector)]), text)

    def to_bytes(self) -> bytes:
        arrays: dict[str, NDArray[np.generic]] = {
            "classes": np.array(self.prototypes.classes),
            "starts": self.prototypes.starts,
            "texts": np.array(self.prototypes.texts),
            "axes": self.prototypes.axes.astype(np.float16),
            "vectors": np.round(self.prototypes.vectors * _VECTOR_SCALE).astype(np.int8),
        }
        for group in _GROUPS:
            linear: Linear = getattr(self, group)
            arrays[f"{group}_names"] = np.array(linear.names)
            arrays |= {f"{group}_{part}": getattr(linear, part).astype(np.float16) for part in _PARTS}
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **arrays)
        return file.getvalue()


_GROUPS = ("sentence", "manner", "argument", "reaction")
_PARTS = ("dense", "grams", "bias")
_VECTOR_SCALE = 127
"""A component of a unit vector then fits a byte."""


@cache
def shipped_heads() -> Heads:
    with np.load(io.BytesIO((DATA / "heads.npz").read_bytes())) as saved:
        vectors = saved["vectors"].astype(np.float32) / _VECTOR_SCALE
        prototypes = Prototypes(
            tuple(saved["classes"].tolist()),
            saved["starts"],
            tuple(saved["texts"].tolist()),
            saved["axes"].astype(np.float32),
            vectors,
        )
        groups = [
            Linear(tuple(saved[f"{group}_names"].tolist()), *(saved[f"{group}_{p}"].astype(np.float32) for p in _PARTS))
            for group in _GROUPS
        ]
    return Heads(prototypes, *groups)
