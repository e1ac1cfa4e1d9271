"""An operator's examples, which overrule the reader for the sentences nearest to them."""

from collections.abc import Sequence

import numpy as np

from ..reading import Prototype
from ..schemas import Embedder, Vectors, clip
from . import calibration as c
from .findings import Finding, ScoredSentence
from .scores import PRESSURE

_LABEL_OF_CLASS = {"insult": "abuse", "dispute": "pushback"}


class Prototypes:
    def __init__(self, embedder: Embedder, prototypes: Sequence[Prototype]) -> None:
        self._embedder = embedder
        self._prototypes = prototypes
        self._vectors = embedder.embed([prototype.text for prototype in prototypes])

    def apply(self, sentences: Sequence[ScoredSentence]) -> None:
        texts = [sentence.text for sentence in sentences]
        *own, whole = self._embedder.embed([*texts, " ".join(texts)]) @ self._vectors.T
        for sentence, cosines in zip(sentences, own, strict=True):
            # A prototype of several sentences is nearer to the whole message than to any one of them.
            self._overrule(sentence, np.where(cosines >= c.PROTOTYPE_NEAR, np.maximum(cosines, whole), cosines))

    def _overrule(self, sentence: ScoredSentence, cosines: Vectors) -> None:
        prototype, cosine = self._prototypes[int(cosines.argmax())], float(cosines.max())
        if prototype.kind == "neutral":
            for label in (*PRESSURE, "harm", "distress") if cosine >= c.PROTOTYPE_SAME else ():
                del sentence.findings[label]
            return
        label = _LABEL_OF_CLASS.get(prototype.kind, prototype.kind)
        weight = clip((cosine - c.PROTOTYPE_NEAR) / (c.PROTOTYPE_SAME - c.PROTOTYPE_NEAR))
        if weight > sentence.weight(label):
            name = f"{prototype.text} ({prototype.version})" if prototype.version else prototype.text
            sentence.findings[label] = Finding(label, weight, "prototype", sentence.span, name)
