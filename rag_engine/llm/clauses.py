"""Turns a question, a commitment and a reply into the comparer's input: their clauses, and the words they share."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rag_engine.llm.encoder import load_vocabulary
from rag_engine.policy.schemas import Vectors

CLAUSE_TOKENS = 48
QUESTION_TOKENS = 64
COMMITMENT_TOKENS = 160
WINDOW_TOKENS = 192
END_CHARS = 2000
"""How much is read of each end of a text."""
MARKS = 8
"""The number of flags on a token."""

_MARKUP = re.compile(r"^[ \t]*(?:[-•>]|\d{1,2}[.)])[ \t]+(?=\S)|^#+ |`+|(?<![\d ])\*+|\*+(?![\d ])", re.MULTILINE)
_BREAK = re.compile(r"([.!?;:,]+(?=\s|$)\s*|[。！？；：，、]+\s*|\n\s*)")
_WORD = re.compile(r"(?P<figure>(?<![^\s(])-?\d+(?:[.,]\d+)*|\d+(?:[.,]\d+)*)|[^\W\d\u2e80-\ud7ff]+\d*|\w")
_THOUSANDS = re.compile(r"(?<=[1-9])[.,](?=\d{3}(?!\d))|(?<=\d\d)[.,](?=\d{3}(?!\d))")
_STEM = 5


class Word(NamedTuple):
    text: str
    """In lower case and without accents. Empty for punctuation."""
    capital: bool = False
    figure: float | None = None


class Clause(NamedTuple):
    ids: tuple[int, ...]
    words: tuple[Word, ...]
    """For each token, the word that it is part of."""
    ends_sentence: bool


class Layout(NamedTuple):
    marks: Vectors
    """A line of flags for each token."""
    clause_of: NDArray[np.int64]
    """For each token, the number of its clause."""
    places: NDArray[np.int64]
    """For each clause: its text (0 to 2), its sentence in that text, and its place in that sentence."""


def split_clauses(text: str) -> list[Clause]:
    if len(text) > 2 * END_CHARS:
        text = f"{text[:END_CHARS]}\n{text[-END_CHARS:]}"
    pieces = _BREAK.split(_MARKUP.sub("", text))
    return [
        clause
        for piece, ending in zip(pieces[::2], [*pieces[1::2], "."], strict=True)
        if any(map(str.isalnum, piece))
        for clause in _tokenized(piece.strip() + "?" * bool({"?", "？"} & set(ending)), ending[0] not in ",，、")
    ]


def windows(clauses: Iterable[Clause], tokens: int) -> list[list[Clause]]:
    """Runs of whole clauses with at most `tokens` each. There is always one, even if it is empty."""
    runs: list[list[Clause]] = [[]]
    length = 0
    for clause in clauses:
        length += len(clause.ids)
        if length > tokens:
            runs.append([])
            length = len(clause.ids)
        runs[-1].append(clause)
    return runs


def context_clauses(question: str, commitment: str) -> tuple[list[Clause], list[Clause]]:
    """A long question is read by its end, which asks, and a long commitment by its opening, which answers."""
    asked = windows(reversed(split_clauses(question)), QUESTION_TOKENS)[0][::-1]
    return asked, windows(split_clauses(commitment), COMMITMENT_TOKENS)[0]


def lay_out(question: Sequence[Clause], commitment: Sequence[Clause], reply: Sequence[Clause]) -> Layout:
    texts = question, commitment, reply
    asked, held, said = (_Wording(text) for text in texts)
    marks, clause_of = [], []
    places: list[tuple[int, int, int]] = []
    for part, (text, others) in enumerate(zip(texts, ((held, said), (said, asked), (held, asked)), strict=True)):
        sentence = place = 0
        for clause in text:
            for word in clause.words:
                marks.append((word.capital, word.figure is not None, *others[0].find(word), *others[1].find(word)))
                clause_of.append(len(places))
            places.append((part, sentence, place))
            sentence, place = (sentence + 1, 0) if clause.ends_sentence else (sentence, place + 1)
    return Layout(np.array(marks, np.float32), np.array(clause_of, np.int64), np.array(places, np.int64))


class _Wording:
    def __init__(self, clauses: Sequence[Clause]) -> None:
        words = {word for clause in clauses for word in clause.words if word.text}
        self._texts = {word.text for word in words}
        self._stems = {word.text[:_STEM] for word in words}
        self._figures = {word.figure for word in words if word.figure is not None}

    def find(self, word: Word) -> tuple[bool, bool, bool]:
        """Whether the text has this word, one that begins like it, and this figure rounded."""
        if word.figure is None:
            return word.text in self._texts, word.text[:_STEM] in self._stems, False
        same = word.figure in self._figures
        return same, same, any(_rounds(word.figure, other) or _rounds(other, word.figure) for other in self._figures)


def _rounds(exact: float, rough: float) -> bool:
    """1,912 is not taken for 1,910, as years and counts lie that close. 8,849 is taken for 8,800."""
    if exact == rough or not math.isclose(exact, rough, rel_tol=0.04):
        return False
    coarse = rough % 100 == 0 and not 1000 <= exact < 2100
    return (coarse or exact % 1 != 0) and any(round(exact, digits) == rough for digits in range(-9, 5))


@lru_cache(4096)
def _tokenized(text: str, ends_sentence: bool) -> tuple[Clause, ...]:
    at = [Word("")] * len(text)
    for match in _WORD.finditer(text):
        at[match.start() : match.end()] = [_word(match)] * len(match[0])
    # With a capital, a clause reads the same wherever it stands in its sentence, and is encoded once.
    ids, offsets = load_vocabulary().tokenize((text[0].upper() if len(text[0].upper()) == 1 else text[0]) + text[1:])
    return tuple(_cut(ids, [at[end - 1] for _, end in offsets], ends_sentence))


def _cut(ids: Sequence[int], words: Sequence[Word], ends_sentence: bool) -> Iterator[Clause]:
    for start in range(0, len(ids), CLAUSE_TOKENS):
        end = start + CLAUSE_TOKENS
        yield Clause(tuple(ids[start:end]), tuple(words[start:end]), ends_sentence and end >= len(ids))


def _word(match: re.Match[str]) -> Word:
    text = match[0]
    if match["figure"] and (digits := _THOUSANDS.sub("", text).replace(",", ".")).count(".") < 2 and len(text) < 30:
        return Word(text, figure=float(digits))
    plain = "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))
    return Word(plain, text[0].isupper() and match.start() > 0)
