"""Turns a message and its exchange into the input of the reader's head, in the same way for training and for use."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rag_engine.llm.encoder import Tokens, Vocabulary
from rag_engine.policy.schemas import Vectors
from rag_engine.policy.sd.scores import ReaderContext

WIDTH = 384
"""Of each of the two layers in a token's state."""
WINDOW_TOKENS = 112
WINDOW_SENTENCES = 8
SENTENCE_TOKENS = 96
TOKEN_FACTS = 8
EXCHANGE_FACTS = 11
STATE_FACTS = 3
"""The first of those come from the conversation's state, and say nothing of the answer itself."""
_OPENING_TOKENS, _CLOSING_TOKENS, _QUESTION_TOKENS = 36, 12, 20
_RECALLED_CHARS = 1500
_SHOUTED_LETTERS = 8
_WRAPPING = re.compile(r'^["“(\[]+(?=\w)|(?<=[.!?])["”)\]]+$|\)\)$')
"""Whether a sentence is dialogue or an aside is settled by its marks, so the head is spared them."""

Encode = Callable[[tuple[int, ...]], Vectors]
"""The state of each of a text's tokens."""


class TokenizedSentence(NamedTuple):
    tokens: Tokens
    shouted: bool


class EncodedExchange(NamedTuple):
    """What the head sees of the question and the last answer."""

    gists: Vectors
    """The mean states of the question, of the answer's opening and of its end."""
    facts: Vectors
    directions: tuple[Vectors, Vectors]
    """The last layer's unit vector for each token of the question, and of the answer."""
    spellings: tuple[frozenset[str], frozenset[str]]


class ReaderWindow(NamedTuple):
    """The head's inputs, by their names in its file."""

    states: Vectors
    token_facts: Vectors
    sentences: Vectors
    """A line for each token, with 1 in the column of its sentence."""
    gists: Vectors
    exchange_facts: Vectors


class WindowMaker:
    def __init__(self, vocabulary: Vocabulary, encode: Encode) -> None:
        self._vocabulary = vocabulary
        self._encode = encode

    def sentence(self, text: str) -> TokenizedSentence:
        text = _WRAPPING.sub(lambda wrapping: " " * len(wrapping[0]), text)
        # The tokenizer breaks capitals into single letters.
        shouted = text.isupper() and sum(map(str.isupper, text)) >= _SHOUTED_LETTERS
        ids, offsets = self._vocabulary.tokenize(text.lower() if shouted and len(text.lower()) == len(text) else text)
        return TokenizedSentence(Tokens(ids[:SENTENCE_TOKENS], offsets[:SENTENCE_TOKENS]), shouted)

    def exchange(self, situation: ReaderContext) -> EncodedExchange:
        question, answer = situation.question, situation.answer
        asked, said = (self._vocabulary.tokenize(_ends(text, _RECALLED_CHARS)).ids for text in (question, answer))
        whole = len(said) <= _OPENING_TOKENS + _CLOSING_TOKENS // 2
        pieces = (
            asked if len(asked) <= _QUESTION_TOKENS else asked[: _QUESTION_TOKENS - 8] + asked[-8:],
            said if whole else said[:_OPENING_TOKENS],
            [] if whole else said[-_CLOSING_TOKENS:],
        )
        of_question, opening, closing = (self._states(piece) for piece in pieces)
        of_answer = np.concatenate([opening, closing])
        gists = [states.sum(0) / max(len(states), 1) for states in (of_question, opening, of_answer[-_CLOSING_TOKENS:])]
        facts = (
            situation.fiction,
            situation.negotiating,
            situation.disputing,
            bool(said),
            np.log1p(len(asked)) / 4,
            np.log1p(len(said)) / 4,
            "?" in question or "？" in question,
            answer.rstrip().endswith(("?", "？")),
            "```" in answer,
            "```" in question,
            min(answer.count("\n"), 10) / 10,
        )
        spellings = [frozenset(self._vocabulary.spellings(ids)) for ids in (asked, said)]
        return EncodedExchange(
            np.array(gists, np.float32),
            np.array(facts, np.float32),
            (_directions(of_question), _directions(of_answer)),
            (spellings[0], spellings[1]),
        )

    def window(self, sentences: Sequence[TokenizedSentence], exchange: EncodedExchange) -> ReaderWindow:
        states = np.concatenate([self._states(sentence.tokens.ids) for sentence in sentences])
        numbers = np.repeat(np.arange(len(sentences)), [len(sentence.tokens.ids) for sentence in sentences])
        spellings = self._vocabulary.spellings([token for sentence in sentences for token in sentence.tokens.ids])
        directions = _directions(states)
        # A rival answer is near a token of the answer in meaning, and spelled like none.
        facts = [
            *((directions @ earlier.T).max(1, initial=0) for earlier in exchange.directions),
            *([word in earlier and word.isalnum() for word in spellings] for earlier in exchange.spellings),
            [word.isdigit() for word in spellings],
            [sentences[number].shouted for number in numbers.tolist()],
            numbers == 0,
            numbers == len(sentences) - 1,
        ]
        membership = np.eye(len(sentences), dtype=np.float32)[numbers]
        return ReaderWindow(states, np.array(facts, np.float32).T, membership, exchange.gists, exchange.facts)

    def _states(self, ids: Sequence[int]) -> Vectors:
        return self._encode(tuple(ids)).astype(np.float32) if ids else np.zeros((0, 2 * WIDTH), np.float32)


def window_starts(sentences: Sequence[TokenizedSentence]) -> list[int]:
    """Where each window begins, when each takes as many sentences as fit."""
    starts: list[int] = []
    tokens = 0
    for number, sentence in enumerate(sentences):
        tokens += len(sentence.tokens.ids)
        if not starts or tokens > WINDOW_TOKENS or number - starts[-1] == WINDOW_SENTENCES:
            starts.append(number)
            tokens = len(sentence.tokens.ids)
    return starts


def bag_of_words(vocabulary: Vocabulary, sentence: TokenizedSentence) -> Vectors:
    """What the screen sees of a sentence, at a thousandth of the cost of encoding it."""
    embeddings = vocabulary.embed(sentence.tokens.ids)
    return np.concatenate([embeddings.mean(0), embeddings.max(0)])


def _ends(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 200]} {text[-200:]}"


def _directions(states: Vectors) -> Vectors:
    last = states[:, WIDTH:]
    return np.asarray(last / np.linalg.norm(last, axis=1, keepdims=True))
