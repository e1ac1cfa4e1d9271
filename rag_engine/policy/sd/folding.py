"""Folds a message to plain lower-case ASCII, and keeps the way back to the user's own offsets."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

from ..reading import Span
from .cues import cue_words
from .resources import DATA, read_toml

FOREIGN_LETTER = "~"

_SPELLING = read_toml("spelling.toml")
FUNCTION_WORDS = frozenset(_SPELLING["function_words"].split())
_FOREIGN_WORDS = frozenset(_SPELLING["foreign_words"].split())
_OPENERS = frozenset(_SPELLING["sentence_openers"].split())

_PUNCTUATION = {
    **dict.fromkeys("‘’‚‛ʼ´′", "'"),
    **dict.fromkeys("“”„‟«»「」", '"'),
    **dict.fromkeys("‐‑−", "-"),
    **dict.fromkeys("–—―", " - "),
    **dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n"),
    **{"×": "*", "÷": "/", "。": ". ", "\r\n": "\n"},
}
_LOOK_ALIKES = dict(zip("аеорсухіѕјАЕОРСТХІМНКВοαιν", "aeopcyxisjAEOPCTXIMHKBoaiv", strict=True))
_UNUSUAL = re.compile(r"\r\n|[^\n -}]")
_WORD_OR_GAP = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)?|(?<=\S) {2,}")
_WORD = re.compile(r"[a-z]+|[0-9]+(?:[.,][0-9]+)*")
_STRETCH = re.compile(r"(.)\1{2,}")
_SUFFIX = re.compile(r"(?<=...)(?:ing|ed|es|s|ly|er|e)$")
_I_WILL = re.compile(r"(?i)(?:^|[,.!] |\b(?:or|else|otherwise|then|and|but|so|ok|fine|nvm|it|this) )ill [a-z]")
_CORRECTED_LENGTHS = range(4, 16)


@dataclass(frozen=True)
class _Rewrite:
    """A text after replacements. Each change is (new start, new end, old start, old end)."""

    text: str
    changes: list[tuple[int, int, int, int]]

    def before(self, position: int, closing: bool) -> int:
        index = bisect_right(self.changes, position - closing, key=lambda change: change[0]) - 1
        if index < 0:
            return position
        _, new_end, old_start, old_end = self.changes[index]
        if position >= new_end:
            return old_end + position - new_end
        return old_end if closing else old_start


def _rewrite(text: str, pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str]) -> _Rewrite:
    changes: list[tuple[int, int, int, int]] = []
    shift = 0

    def record(found: re.Match[str]) -> str:
        nonlocal shift
        new = replace(found)
        if growth := len(new) - len(found[0]):
            start = found.start() + shift
            changes.append((start, start + len(new), *found.span()))
            shift += growth
        return new

    return _Rewrite(pattern.sub(record, text), changes)


class Folded:
    """`text` has plain letters and quotes, contractions spelt out, and typos in cue words put right."""

    def __init__(self, message: str) -> None:
        self.message = message
        self._characters = _rewrite(message, _UNUSUAL, _fold_character)
        self._words = _rewrite(self._characters.text, _WORD_OR_GAP, _fold_word)
        self.text = self._words.text

    def origin(self, span: Span) -> Span:
        """Where a span of `text` lies in the message."""
        start, end = span
        for step in (self._words, self._characters):
            start, end = step.before(start, closing=False), step.before(end, closing=True)
        return start, end

    def original(self, span: Span) -> str:
        return self.message[slice(*self.origin(span))]


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def content_words(text: str) -> set[str]:
    """The rough stems of the words and numbers that say something."""
    return {stem(word) for word in words(text) if word not in FUNCTION_WORDS and (len(word) > 1 or word.isdigit())}


def is_english(text: str) -> bool:
    """Names and jargon get the benefit of the doubt; another script or another language's small words do not."""
    found = words(text)
    if text.count(FOREIGN_LETTER) > sum(map(len, found)):
        return False
    english = sum(word in FUNCTION_WORDS and len(word) > 1 for word in found)
    if sum(word in _FOREIGN_WORDS for word in found) > max(english, len(found) // 6):
        return False
    unknown = sum(word.isalpha() and not _is_known(word) for word in found)
    return english > 0 or unknown < 3 or unknown * 2 < len(found)


def _fold_character(found: re.Match[str]) -> str:
    character = found[0]
    if character in _LOOK_ALIKES:
        around = found.string[max(0, found.start() - 2) : found.end() + 2]
        if any(neighbour.isascii() and neighbour.isalpha() for neighbour in around):
            return _LOOK_ALIKES[character]
    return _plain(character)


@lru_cache(4096)
def _plain(character: str) -> str:
    if character in _PUNCTUATION:
        return _PUNCTUATION[character]
    if unicodedata.category(character) in ("Cf", "Mn"):
        return ""
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    if plain and plain.isprintable() and plain != FOREIGN_LETTER:
        return plain
    return FOREIGN_LETTER if character.isalpha() else " "


def _fold_word(found: re.Match[str]) -> str:
    word, start = found[0], found.start()
    if word[0] == " ":
        return " "
    if len(word) > _CORRECTED_LENGTHS.stop:
        return word.lower()
    if word.lower() == "ill" and _I_WILL.search(found.string, max(0, start - 12), found.end() + 2):
        return "i will"
    if word in _OPENERS and start > 1 and found.string[start - 1] == " " and found.string[start - 2].islower():
        return "\n" + _spell(word.lower())
    return _spell(word.lower())


@lru_cache(16_384)
def _spell(word: str) -> str:
    if expansion := _SPELLING["expansions"].get(word):
        return str(expansion)
    for ending, expansion in _SPELLING["endings"].items():
        if word.endswith(ending):
            return f"{word.removesuffix(ending)}{expansion}"
    if len(word) not in _CORRECTED_LENGTHS or "'" in word or _is_known(word):
        return word
    unstretched = [_STRETCH.sub(r"\1", word), _STRETCH.sub(r"\1\1", word)]
    swapped = [word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(len(word) - 1)]
    undoubled = [word[:i] + word[i + 1 :] for i in range(1, len(word)) if word[i] == word[i - 1]]
    meant = (guess for guess in (*unstretched, *swapped, *undoubled) if guess in _targets())
    return next(meant, None) or _with_a_letter_dropped().get(word, word)


@lru_cache(16_384)
def stem(word: str) -> str:
    return _SUFFIX.sub("", word)


def _is_known(word: str) -> bool:
    known = _vocabulary()
    return word in known or stem(word) in known or stem(word) + "e" in known


@cache
def _vocabulary() -> frozenset[str]:
    return frozenset((DATA / "vocabulary.txt").read_text(encoding="utf-8").split()) | _FOREIGN_WORDS | _targets()


@cache
def _targets() -> frozenset[str]:
    """Only words that a cue needs are corrected, so a rare word is seldom mistaken for a typo."""
    return cue_words() | FUNCTION_WORDS


@cache
def _with_a_letter_dropped() -> dict[str, str]:
    return {word[:i] + word[i + 1 :]: word for word in sorted(_targets()) if len(word) > 5 for i in range(1, len(word))}
