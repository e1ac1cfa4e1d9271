"""Finds an owner's own phrases in a text."""

import unicodedata
from collections.abc import Iterable

from ..stance.passages import words


def phrases_in(text: str, phrases: Iterable[str]) -> list[str]:
    """Those that occur as whole words, whatever the letter case, accents and punctuation."""
    spaced = _spaced(text)
    return [
        phrase for phrase in phrases if (_spaced(phrase) in spaced if _has_words(phrase) else phrase and phrase in text)
    ]


def _spaced(text: str) -> str:
    return "".join(f" {word}" for word in (word.removesuffix("'s") for word in words(text))) + " "


def _has_words(phrase: str) -> bool:
    """Emoji have none, and East Asian scripts put no spaces between theirs."""
    return any(letter.isalnum() and unicodedata.east_asian_width(letter) != "W" for letter in phrase)
