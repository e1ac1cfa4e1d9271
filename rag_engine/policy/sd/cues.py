"""The patterns in data/cues, and the search for them. RE2 keeps it linear in the length of the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import re2

from ..reading import Span
from .resources import read_toml

_FILES = ("pressure.toml", "dispute.toml", "events.toml", "safety.toml")
_OF_EARLIER_MESSAGES = ("declined", "terms", "personal")
_MACRO = re.compile(r"\{([a-z_]+)\}")


@dataclass(frozen=True)
class Cue:
    kind: str
    name: str
    weight: float
    source: str
    pattern: Any


class Hit(NamedTuple):
    cue: Cue
    span: Span


def find_cues(lines: str) -> Iterator[Hit]:
    """Every match in ASCII text that has one sentence to a line."""
    data = lines.encode("ascii")
    for cue in _cues():
        if cue.kind not in _OF_EARLIER_MESSAGES:
            for found in cue.pattern.finditer(data):
                yield Hit(cue, found.span())


def has_cue(kind: str, text: str) -> bool:
    return any(cue.pattern.search(text.encode("ascii")) for cue in _cues() if cue.kind == kind)


def cue_words() -> frozenset[str]:
    # Both spellings, or "apologise" would be corrected to "apologies".
    sources = (cue.source.replace("[sz]", letter) for cue in _cues() for letter in "sz")
    return frozenset(word for source in sources for word in re.findall(r"(?<![\\a-z])[a-z]{4,}(?![a-z(\[?])", source))


@cache
def _cues() -> tuple[Cue, ...]:
    macros = read_toml("cues", "words.toml")

    def expand(pattern: str) -> str:
        return _MACRO.sub(lambda macro: f"(?:{expand(macros[macro[1]])})", pattern)

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    cues = []
    for file in _FILES:
        for kind, named in read_toml("cues", file).items():
            for name, entry in named.items():
                source = "|".join(map(expand, entry["patterns"]))
                pattern = re2.compile(rf"(?m)\b(?:{source})(?:\b|\B[ \n]|$)".encode(), options)
                cues.append(Cue(kind, name, entry["weight"], source, pattern))
    return tuple(cues)
