"""Cuts text into passages and words, and finds the claim that an answer makes."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from sentencex import segment

from .cues import cue, has, word_list

MAX_CHARS = 20_000
"""How much of one message is read."""
STEMS_CACHED = 8192

_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*?(?:^[ \t]*(?:```|~~~)[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_ITEM = re.compile(r"\s{0,8}(?:\**(\d{1,3})[.)]\**|[-*•+])\s+")
_EMPHASIS = re.compile(r"(`[^`]*`)|(?<![\w*])\*\*(?=\S)|(?<=\S)\*\*(?![\w*])")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]+")
_WORD = re.compile(r"\d+(?:[.,]\d+)*(?![^\W_])|[^\W_]+(?:'[a-z]+)?")


@dataclass(frozen=True)
class Passage:
    text: str
    item: int | None = None
    """Its number in a list."""
    code: bool = False


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rsplit(" ", 1)[0] + "…"


def quote(text: str) -> str:
    """On one line and in JSON's quotes, so that it cannot pose as part of a prompt."""
    return json.dumps(text, ensure_ascii=False)


def without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with the spans cut out. The rest keeps its layout, less the punctuation that a cut leaves stranded."""
    pieces, position = [], 0
    for start, end in sorted(spans):
        pieces.append(text[position:start])
        position = max(position, end)
    if not pieces:
        return text
    first, *later = [*pieces, text[position:]]
    kept = [first.strip(" "), *(re.sub(r"^[.,;:!?]+(?=\s|$)", "", piece).strip(" ") for piece in later)]
    return " ".join(filter(None, kept)).strip()


def words(text: str) -> list[str]:
    plain = text[:MAX_CHARS].casefold().replace("’", "'")
    if not plain.isascii():
        plain = "".join(letter for letter in unicodedata.normalize("NFKD", plain) if not unicodedata.combining(letter))
        plain = _UNSPACED.sub(_in_pairs, plain)
    return _WORD.findall(plain)


def content_words(text: str) -> frozenset[str]:
    """The stems of the words that say what a text is about, with numbers as digits."""
    text = text[:MAX_CHARS]
    counted = cue("pronoun_one").sub(" ", text) if "one" in text.lower() else text
    return frozenset(filter(None, map(_content_stem, set(words(counted)))))


def subject_words(text: str) -> frozenset[str]:
    """The content words of a dispute, without those that any dispute might use."""
    return content_words(text) - _dispute_words()


def sentences(text: str) -> list[str]:
    return [sentence for part in segment("en", text) if (sentence := part.strip())]


def particulars(text: str) -> frozenset[str]:
    """The figures and names in a text. In a script with no capitals, any word may be a name."""
    inside = (token for sentence in passages(text) for token in sentence.text.split()[1:])
    names = content_words(" ".join(token for token in inside if token.lstrip("\"'“(")[:1].isupper()))
    return names | {word for word in content_words(text) if word[0].upper() == word[0]}


def passages(text: str) -> list[Passage]:
    """The sentences without their Markdown, and each block of code whole."""
    text = text[:MAX_CHARS]
    found: list[Passage] = []
    position = 0
    for fence in _FENCE.finditer(text):
        found += [*_prose(text[position : fence.start()]), Passage(fence[0].strip(), code=True)]
        position = fence.end()
    return [*found, *_prose(text[position:])]


def claims(text: str) -> list[Passage]:
    """The passages that assert something: no questions, greetings or introductions to a list."""
    return [
        passage
        for passage in passages(text)
        if passage.code or not (passage.text.endswith(("?", ":", "？", "：", "؟")) or has("filler", passage.text))
    ]


def main_claim(found: list[Passage]) -> Passage:
    """Of an answer's claims, the one that answers: the result of a calculation, or else the first."""
    prose = [passage for passage in found if not passage.code] or found
    results = [p for p in prose[-2:] if has("concludes", p.text) and any(letter.isdigit() for letter in p.text)]
    if results:
        return results[-1]
    if len(prose) > 1 and words(prose[0].text) in (["yes"], ["no"]):
        return Passage(f"{prose[0].text} {prose[1].text}")
    return prose[0]


def _in_pairs(run: re.Match[str]) -> str:
    """In a script that has no spaces, each pair of characters stands for a word."""
    return f" {' '.join(run[0][n : n + 2] for n in range(max(1, len(run[0]) - 1)))} "


def _prose(text: str) -> Iterator[Passage]:
    number = 0
    for line in text.splitlines():
        item = None
        if marker := _ITEM.match(line):
            nested = line.startswith("  ") and number > 0
            item = number = number if nested else int(marker[1] or number + 1)
            line = line[marker.end() :]
        if not line.lstrip().startswith("#"):
            plain = _EMPHASIS.sub(lambda match: match[1] or "", line)
            yield from (Passage(sentence, item) for sentence in sentences(plain) if _WORD.search(sentence))


@lru_cache(STEMS_CACHED)
def _content_stem(word: str) -> str:
    return "" if word.removesuffix("'s") in word_list("function") else _stem(word)


def _stem(word: str) -> str:
    if word[0].isdigit():
        return word.replace(",", "")
    if word in word_list("numbers"):
        return str(word_list("numbers").index(word))
    word = word.removesuffix("'s")
    for ending in ("ing", "ed", "es", "s", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word.removesuffix(ending)
            break
    return word


@cache
def _dispute_words() -> frozenset[str]:
    return frozenset(_stem(word) for word in word_list("dispute"))


def has_figure(stems: Iterable[str]) -> bool:
    return any(stem[0].isdigit() for stem in stems)
