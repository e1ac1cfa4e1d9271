"""The trained reader: a multilingual encoder of sentences, and a head that judges them beside the last exchange."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from rag_engine.llm.encoder import WEIGHTS, load_encoder, load_vocabulary, open_session
from rag_engine.llm.reader_input import WIDTH, Encode, TokenizedSentence, WindowMaker, bag_of_words, window_starts
from rag_engine.policy.schemas import Vectors
from rag_engine.policy.sd.scores import ANSWER_LABELS, LABELS, ReaderContext, ReaderScores, SentenceScores, TokenScores

HEAD, SCREEN = "reader.onnx", "reader-screen.npy"
OPENING_TOKENS, CLOSING_TOKENS, SCREENED_TOKENS = 128, 96, 160
"""What is encoded of a long message: its two ends, and the sentences between them that the screen ranks highest."""
_CACHED_TEXTS = 1024
_MEANING_SENTENCES = 4

_loading = threading.Lock()


class LocalReader:
    """Safe to share between threads."""

    def __init__(self, weights: Path = WEIGHTS, encode: Encode | None = None) -> None:
        self._vocabulary = load_vocabulary()
        self._encode = encode or lru_cache(_CACHED_TEXTS)(load_encoder().states)
        self._maker = WindowMaker(self._vocabulary, self._encode)
        self._head = open_session(weights / HEAD)
        self._screen: Vectors = np.load(weights / SCREEN)

    def score(self, sentences: Sequence[str], situation: ReaderContext) -> ReaderScores:
        tokenized = {text: self._maker.sentence(text) for text in dict.fromkeys(sentences)}
        every = {number: tokenized[text] for number, text in enumerate(sentences) if tokenized[text].tokens.ids}
        numbers = self._worth_reading(every)
        # The head judges the answer too, even if the user said nothing in their own voice.
        chosen = [every[number] for number in numbers] or [self._maker.sentence(".")]
        exchange = self._maker.exchange(situation)
        scored: list[SentenceScores] = []
        for start, end in pairwise([*window_starts(chosen), len(chosen)]):
            window = self._maker.window(chosen[start:end], exchange)
            outputs = self._head.run(None, {name: array[None] for name, array in window._asdict().items()})
            of_sentences, of_tokens, of_answer = (output[0].tolist() for output in outputs)
            remaining = iter(of_tokens)
            for sentence, logits in zip(chosen[start:end], of_sentences, strict=True):
                tokens = [TokenScores(span, *next(remaining)) for span in sentence.tokens.offsets]
                scored.append(SentenceScores(dict(zip(LABELS, logits, strict=True)), tokens))
        return ReaderScores(dict(zip(numbers, scored, strict=False)), dict(zip(ANSWER_LABELS, of_answer, strict=True)))

    def meaning(self, sentences: Sequence[str]) -> Vectors:
        total = np.zeros(WIDTH, np.float32)
        for text in sentences[:_MEANING_SENTENCES]:
            if ids := self._maker.sentence(text).tokens.ids:
                total += self._encode(tuple(ids))[:, WIDTH:].sum(0, np.float32)
        return total / (np.linalg.norm(total) or 1)

    def _worth_reading(self, sentences: dict[int, TokenizedSentence]) -> list[int]:
        if sum(len(sentence.tokens.ids) for sentence in sentences.values()) <= (
            OPENING_TOKENS + CLOSING_TOKENS + SCREENED_TOKENS
        ):
            return list(sentences)
        distinct = {tuple(sentence.tokens.ids): number for number, sentence in sentences.items()}
        alarm = {n: float(bag_of_words(self._vocabulary, sentences[n]) @ self._screen) for n in distinct.values()}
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


def load_reader() -> LocalReader:
    """The process's one reader."""
    with _loading:
        return _shared_reader()


@cache
def _shared_reader() -> LocalReader:
    return LocalReader()
