"""The one tagger, for stored text and for queries. Its patterns are in data/tags.toml."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import re2

from rag_engine.wordlists import Matcher, data, plain

USER = "user"
USER_ONLY = ("vb_desire:", "vb_fiction:")


class Tagger:
    def __init__(self, topics: Sequence[str] = (), normalize_source: bool = False) -> None:
        """Each topic is `name` or `name=word|word`. With none, the built-in list applies."""
        self._tags = _matcher(tuple(topics))
        self._normalize_source = normalize_source

    def tags(self, text: str, source: str = USER) -> list[str]:
        negated, rest = _negated().take(plain(text))
        found = sorted({*negated, *self._tags.names(rest)})
        speaker = normalize_source(source) if self._normalize_source else source
        return found if speaker == USER else [tag for tag in found if not tag.startswith(USER_ONLY)]


def normalize_source(source: str) -> str:
    return next((role for role in (USER, "assistant") if source.endswith(f"chat:{role}")), source)


def negated_formats(text: str) -> list[str]:
    """The formats that a text asks for by refusing the other."""
    return _negated().names(plain(text))


def family(tags: Iterable[str], name: str) -> list[str]:
    """The values of the tags `name:value`."""
    return [tag.removeprefix(f"{name}:") for tag in tags if tag.startswith(f"{name}:")]


def slug(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.lower()))


@cache
def _negated() -> Matcher:
    return Matcher(data("tags")["negated"])


@cache
def _matcher(configured: tuple[str, ...]) -> Matcher:
    patterns = data("tags")
    built_in: dict[str, list[str]] = patterns["topics"]
    topics = {}
    for name, _, words in (entry.partition("=") for entry in configured or built_in):
        known = [name.replace("_", " "), name, *(words.split("|") if words else built_in.get(slug(name), ()))]
        if spellings := [re2.escape(plain(word)) + "s?" for word in known if word.strip()]:
            topics[f"topic:{slug(name)}"] = spellings
    return Matcher(patterns["tags"] | topics)
