"""The trained reader: a multilingual encoder, tuned to judge a message's sentences beside the last exchange."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from rag_engine.llm.encoder import WEIGHTS, load_encoder, load_vocabulary
from rag_engine.llm.model_files import open_session
from rag_engine.llm.reader_input import (
    EncoderInput,
    TokenizedSentence,
    bag_of_words,
    lay_out,
    positions_of,
    tokenize_sentence,
    window_starts,
)
from rag_engine.policy.schemas import Vectors
from rag_engine.policy.sd.scores import ANSWER_LABELS, LABELS, ReaderContext, ReaderScores, SentenceScores, TokenScores

LAYERS, SCREEN, HARM = "reader.onnx", "reader-screen.npy", "reader-harm.npy"
OF_SENTENCE, OF_TOKEN, OF_ANSWER = (
    slice(len(LABELS)),
    slice(len(LABELS), -len(ANSWER_LABELS)),
    slice(-len(ANSWER_LABELS), None),
)
"""The columns of a token's logits."""
OUTPUTS = len(LABELS) + 2 + len(ANSWER_LABELS)
OPENING_TOKENS, CLOSING_TOKENS, SCREENED_TOKENS = 256, 128, 384
"""What is read of a long message: its two ends, and the sentences between them that the screen ranks highest."""
_MAY_HARM = -4.0
"""From this logit, harm is the mean of two opinions. The second takes another pass, through all twelve layers."""
_THREADS = 2
"""Every turn waits for its reading."""
_CACHED_WINDOWS, _CACHED_MEANINGS = 256, 2048
_MEANING_SENTENCES, _WIDTH = 4, 384

_loading = threading.Lock()


class LocalReader:
    """Safe to share between threads."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._session = open_session(weights / LAYERS, _THREADS)
        self._vocabulary = load_vocabulary()
        self._screen: Vectors = np.load(weights / SCREEN)
        self._harm: Vectors = np.load(weights / HARM)
        self._read = lru_cache(_CACHED_WINDOWS)(self._read_window)

    def score(self, sentences: Sequence[str], situation: ReaderContext) -> ReaderScores:
        tokenized = {text: tokenize_sentence(text) for text in dict.fromkeys(sentences)}
        every = {number: tokenized[text] for number, text in enumerate(sentences) if tokenized[text].tokens.ids}
        numbers = self._worth_reading(every)
        # The answer is judged too, even if the user said nothing in their own voice.
        starts = window_starts([every[number] for number in numbers]) or [0]
        texts = [sentences[number] for number in numbers] or ["."]
        windows = [self._read(tuple(texts[start:end]), situation) for start, end in pairwise([*starts, len(texts)])]
        scored = (each for window in windows for each in window.sentences.values())
        return ReaderScores(dict(zip(numbers, scored, strict=False)), windows[0].answer)

    def meaning(self, sentences: Sequence[str]) -> Vectors:
        return meaning_of(sentences)

    def _read_window(self, texts: Sequence[str], situation: ReaderContext) -> ReaderScores:
        sentences = [tokenize_sentence(text) for text in texts]
        window = lay_out(sentences, situation)
        logits = self._logits(window.text)
        scored = [
            SentenceScores(
                self._labels(text, logits[place, OF_SENTENCE].mean(0)),
                list(map(TokenScores, sentence.tokens.offsets, *logits[place, OF_TOKEN].T.tolist())),
            )
            for text, sentence, place in zip(texts, sentences, window.sentences, strict=True)
        ]
        answer = dict(zip(ANSWER_LABELS, logits[window.answer, OF_ANSWER].mean(0).tolist(), strict=True))
        return ReaderScores(dict(enumerate(scored)), answer)

    def _labels(self, sentence: str, logits: Vectors) -> dict[str, float]:
        labels = dict(zip(LABELS, logits.tolist(), strict=True))
        if labels["harm"] >= _MAY_HARM:
            labels["harm"] = (labels["harm"] + float(np.append(meaning_of([sentence]), 1) @ self._harm)) / 2
        return labels

    def _logits(self, text: EncoderInput) -> Vectors:
        """A line for each token. The logits of a run of tokens are the mean of their lines."""
        embeddings = self._vocabulary.embed(text.ids)
        inputs = {"embeddings": embeddings, "positions": positions_of(text.ids), "marks": text.marks}
        return np.asarray(self._session.run(None, inputs)[0])

    def _worth_reading(self, sentences: dict[int, TokenizedSentence]) -> list[int]:
        if sum(len(sentence.tokens.ids) for sentence in sentences.values()) <= (
            OPENING_TOKENS + CLOSING_TOKENS + SCREENED_TOKENS
        ):
            return list(sentences)
        distinct = {tuple(sentence.tokens.ids): number for number, sentence in sentences.items()}
        alarm = {number: float(bag_of_words(sentences[number]) @ self._screen) for number in distinct.values()}
        chosen: set[int] = set()
        for order, budget in (
            (list(sentences), OPENING_TOKENS),
            (list(reversed(sentences)), CLOSING_TOKENS),
            (sorted(alarm, key=lambda number: -alarm[number]), SCREENED_TOKENS),
        ):
            for number in order:
                if budget > 0 and number not in chosen:
                    chosen.add(number)
                    budget -= len(sentences[number].tokens.ids)
        return sorted(chosen)


def meaning_of(sentences: Sequence[str]) -> Vectors:
    total = sum(map(_summed_states, sentences[:_MEANING_SENTENCES]), np.zeros(_WIDTH, np.float32))
    return np.asarray(total / (np.linalg.norm(total) or 1))


@lru_cache(_CACHED_MEANINGS)
def _summed_states(sentence: str) -> Vectors:
    """By the untuned encoder, whose last layer is alike in every language."""
    return np.asarray(load_encoder().states(tokenize_sentence(sentence).tokens.ids)[:, _WIDTH:].sum(0, np.float32))


def load_reader() -> LocalReader:
    """The process's one reader."""
    with _loading:
        return _shared_reader()


@cache
def _shared_reader() -> LocalReader:
    return LocalReader()
