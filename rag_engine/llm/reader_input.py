"""Turns a message and its exchange into the reader's input, in the same way for training and for use."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from rag_engine.llm.encoder import END, START, Tokens, load_vocabulary
from rag_engine.policy.schemas import Vectors
from rag_engine.policy.sd.scores import ReaderContext

WINDOW_TOKENS = 128
SENTENCE_TOKENS = 112
MARKS = 14
_ANSWER_ENDS, _QUESTION_ENDS = (24, 8), (8, 5)
"""How many tokens are read of the opening and of the end."""
_RECALLED_ENDS = (1300, 200)
"""The same in characters, for the words that the message may echo."""
_SHOUTED_LETTERS = 8
_WRAPPING = re.compile(r'^["“(\[]+(?=\w)|(?<=[.!?])["”)\]]+$|\)\)$')
"""Whether a sentence is dialogue or an aside is settled by its marks, so the reader is spared them."""


class EncoderInput(NamedTuple):
    ids: Sequence[int]
    """Of one or more texts, each from START to END. The lower layers read each text by itself."""
    marks: Vectors
    """A line of flags for each token: which text it is in, and what the encoder would be slow to learn by itself."""


class TokenizedSentence(NamedTuple):
    tokens: Tokens
    spellings: Sequence[str]
    shouted: bool


class EarlierText(NamedTuple):
    """What is read of the question, or of the last answer."""

    ids: Sequence[int]
    spellings: frozenset[str]
    facts: tuple[float, float, float]
    """Its length, its lines, and whether it has a block of code."""


class ReaderWindow(NamedTuple):
    """The sentences, then the last answer, then its question."""

    text: EncoderInput
    sentences: Sequence[slice]
    answer: slice


def tokenize_sentence(text: str) -> TokenizedSentence:
    text = _WRAPPING.sub(lambda wrapping: " " * len(wrapping[0]), text)
    # The tokenizer breaks capitals into single letters.
    shouted = text.isupper() and sum(map(str.isupper, text)) >= _SHOUTED_LETTERS
    vocabulary = load_vocabulary()
    ids, offsets = vocabulary.tokenize(text.lower() if shouted and len(text.lower()) == len(text) else text)
    tokens = Tokens(ids[:SENTENCE_TOKENS], offsets[:SENTENCE_TOKENS])
    return TokenizedSentence(tokens, vocabulary.spellings(tokens.ids), shouted)


def lay_out(sentences: Sequence[TokenizedSentence], situation: ReaderContext) -> ReaderWindow:
    answer = _earlier(_ends(situation.answer, *_RECALLED_ENDS), _ANSWER_ENDS)
    question = _earlier(_ends(situation.question, *_RECALLED_ENDS), _QUESTION_ENDS)
    said = [token for sentence in sentences for token in sentence.tokens.ids]
    ids = [START, *said, END, *answer.ids, *question.ids]
    of_sentences = [slice(*ends) for ends in pairwise(accumulate([1, *(len(s.spellings) for s in sentences)]))]
    of_answer = slice(len(said) + 1, len(said) + 2 + len(answer.ids))

    marks = np.zeros((len(ids), MARKS), np.float32)
    marks[:, :3] = situation.fiction, situation.negotiating, situation.disputing
    marks[of_answer, 3:7] = 1, *answer.facts
    marks[of_answer.stop :, 7:11] = 1, *question.facts
    for sentence, place in zip(sentences, of_sentences, strict=True):
        # A rival answer is spelled like no word of the exchange, most of which is not read.
        marks[place, 11:] = [
            (w in answer.spellings, w in question.spellings, sentence.shouted) for w in sentence.spellings
        ]
    return ReaderWindow(EncoderInput(ids, marks), of_sentences, of_answer)


def positions_of(ids: Sequence[int]) -> np.ndarray:
    """Each token's place in its own text."""
    places = np.arange(len(ids))
    return np.asarray(places - np.maximum.accumulate(places * np.equal(ids, START)))


def window_starts(sentences: Sequence[TokenizedSentence]) -> list[int]:
    """Where each window begins, when each takes as many sentences as fit."""
    starts: list[int] = []
    tokens = 0
    for number, sentence in enumerate(sentences):
        tokens += len(sentence.tokens.ids)
        if not starts or tokens > WINDOW_TOKENS:
            starts.append(number)
            tokens = len(sentence.tokens.ids)
    return starts


def bag_of_words(sentence: TokenizedSentence) -> Vectors:
    """What the screen sees of a sentence, at a thousandth of the cost of reading it."""
    embeddings = load_vocabulary().embed(sentence.tokens.ids)
    return np.concatenate([embeddings.mean(0), embeddings.max(0)])


@lru_cache(256)
def _earlier(text: str, ends: tuple[int, int]) -> EarlierText:
    vocabulary = load_vocabulary()
    ids = vocabulary.tokenize(text).ids
    facts = float(np.log1p(len(ids))) / 4, min(text.count("\n"), 10) / 10, float("```" in text)
    read = ids if len(ids) <= sum(ends) else ids[: ends[0]] + ids[-ends[1] :]
    spellings = frozenset(filter(str.isalnum, vocabulary.spellings(ids)))
    return EarlierText([START, *read, END] if read else [], spellings, facts)


def _ends(text: str, opening: int, closing: int) -> str:
    return text if len(text) <= opening + closing else f"{text[:opening]} {text[-closing:]}"
