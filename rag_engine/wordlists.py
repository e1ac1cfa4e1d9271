"""The data files of the memory service, and the patterns made from them."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import re2

READ_CHARS = 20_000
"""How much of a text is matched: a pasted document says what it is about well before that."""


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads((files("rag_engine") / "data" / f"{name}.toml").read_text(encoding="utf-8"))


def whole_words(alternatives: Iterable[str]) -> str:
    """RE2's own word boundary knows ASCII alone, and would fail beside `c++` or `café`."""
    return rf"(?:^|[^\pL\pN])(?:{'|'.join(alternatives)})(?:$|[^\pL\pN])"


def plain(text: str) -> str:
    """Lower case, with straight apostrophes and single spaces."""
    return " ".join(text[:READ_CHARS].lower().replace("’", "'").split())


class Matcher:
    """Named groups of patterns, all looked for in one pass over a `plain` text."""

    def __init__(self, patterns: dict[str, list[str]]) -> None:
        self._names = list(patterns)
        self._set = re2.Set.SearchSet()
        for alternatives in patterns.values():
            self._set.Add(whole_words(alternatives))
        self._set.Compile()
        self._any = re2.compile(rf"\b(?:{'|'.join(item for group in patterns.values() for item in group)})\b")

    def names(self, text: str) -> list[str]:
        return [self._names[index] for index in sorted(self._set.Match(text) or ())]

    def take(self, text: str) -> tuple[list[str], str]:
        """The names that match, and the text without the matches."""
        found = self.names(text)
        return found, self._any.sub(" ", text) if found else text
