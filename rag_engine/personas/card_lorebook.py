"""A card's lorebook, and which of its entries a conversation calls up."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated

import re2
from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from rag_engine.policy.schemas import Frozen, Message
from rag_engine.size_limits import MAX_MESSAGE_CHARS

BYTES_PER_TOKEN = 4
"""The model's tokenizer is not known here. Bytes of UTF-8 follow it across scripts better than characters do."""
MAX_RECURSION = 16

_DECORATORS = {
    *("activate", "dont_activate", "activate_only_after", "activate_only_every"),
    *("keep_activate_after_match", "dont_activate_after_match"),
    *("scan_depth", "additional_keys", "exclude_keys", "position"),
}
_REGEX_SIGNS = frozenset("/\\.^$*+?()[]{}|")
_REGEX_LITERAL = re.compile(r"/(.+)/([dgimsuvy]*)", re.DOTALL)


def _split(keys: object) -> object:
    return keys.split(",") if isinstance(keys, str) else keys


def _listed(entries: object) -> object:
    """Some editors number the entries in an object."""
    return list(entries.values()) if isinstance(entries, dict) else entries


LoreKeys = Annotated[tuple[str | None, ...], BeforeValidator(_split)]


class LorePart(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_editors_write_it(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {key.strip().lower(): value for key, value in data.items() if value not in (None, "")}


class LoreEntry(LorePart):
    content: str = ""
    keys: LoreKeys = ()
    secondary_keys: LoreKeys = ()
    enabled: bool = True
    constant: bool = False
    selective: bool = False
    case_sensitive: bool = False
    use_regex: bool = False
    insertion_order: float = 0
    priority: float = 0
    position: JsonValue = None

    @cached_property
    def _parts(self) -> tuple[dict[str, str], str]:
        decorators: dict[str, str] = {}
        lines, understood = self.content.strip().splitlines(), False
        for number, line in enumerate(map(str.strip, lines)):
            if line and not line.startswith("@@"):
                return decorators, "\n".join(lines[number:])
            # One with three signs is a fallback, for readers that do not know the one above it.
            if line and not (understood and line.startswith("@@@")):
                name, _, value = line.lstrip("@").partition(" ")
                if understood := (name := name.lower()) in _DECORATORS:
                    decorators[name] = f"{decorators[name]},{value}" if name in decorators else value.strip()
        return decorators, ""

    @property
    def decorators(self) -> dict[str, str]:
        return self._parts[0]

    @property
    def text(self) -> str:
        """The content after its decorators."""
        return self._parts[1]

    @property
    def leads(self) -> bool:
        """It goes before the character's sheet."""
        return self.decorators.get("position", self.position) in ("before_char", "before_desc")

    def number(self, decorator: str, default: int) -> int:
        value = self.decorators.get(decorator, "").partition(",")[0]
        return int(value) if re.fullmatch(r"\d{1,9}", value) else default


class Lorebook(LorePart):
    entries: Annotated[tuple[LoreEntry, ...], BeforeValidator(_listed)] = ()
    scan_depth: int = Field(default=4, ge=0)
    token_budget: float = 0
    """0 is no budget."""
    recursive_scanning: bool = False


@dataclass(frozen=True)
class Lore:
    entry: LoreEntry
    text: str


def called_up(
    book: Lorebook,
    messages: Sequence[Message],
    replies: int,
    named: Callable[[str], str],
    expanded: Callable[[str], tuple[str, list[str]]],
) -> list[Lore]:
    """What applies after these messages, in its order and within the budget. The character has made `replies`."""
    scan = _LoreScan(messages, book.scan_depth, named)
    waiting = {index: entry for index, entry in enumerate(book.entries) if _may_apply(entry, replies)}
    found: dict[int, Lore] = {}
    for _ in range(MAX_RECURSION if book.recursive_scanning else 1):
        if not (woken := [index for index, entry in waiting.items() if scan.wakes(entry)]):
            break
        for index in woken:
            entry = waiting.pop(index)
            text, hidden = expanded(named(entry.text))
            found[index] = Lore(entry, text)
            scan.add([text, *hidden])
    ordered = sorted(found, key=lambda index: (found[index].entry.insertion_order, index))
    return _within_budget(book, [found[index] for index in ordered if found[index].text])


def _may_apply(entry: LoreEntry, replies: int) -> bool:
    if not entry.enabled or "activate" in entry.decorators:
        return entry.enabled
    due = replies >= entry.number("activate_only_after", 0) and not replies % (
        entry.number("activate_only_every", 1) or 1
    )
    return due and "dont_activate" not in entry.decorators


def _within_budget(book: Lorebook, lore: list[Lore]) -> list[Lore]:
    """The lowest priority goes first, and among equals the lowest insertion order."""
    budget = book.token_budget * BYTES_PER_TOKEN if book.token_budget > 0 else MAX_MESSAGE_CHARS
    left, kept = min(budget, MAX_MESSAGE_CHARS), set()
    for index in sorted(range(len(lore)), key=lambda index: (lore[index].entry.priority, index), reverse=True):
        if (left := left - len(lore[index].text.encode())) < 0:
            break
        kept.add(index)
    return [each for index, each in enumerate(lore) if index in kept]


class _LoreScan:
    """Looks for keys in the messages, and in the entries that have been called up."""

    def __init__(self, messages: Sequence[Message], depth: int, named: Callable[[str], str]) -> None:
        self._messages, self._depth, self._named = messages, depth, cache(named)
        self._earlier = max([n + 1 for n, each in enumerate(messages[:-1]) if each.role == "user"], default=0)
        """How many of the messages the last turn had."""
        self._lore: list[str] = []
        self._texts: dict[tuple[int, int, bool], str] = {}

    def add(self, texts: Iterable[str]) -> None:
        self._lore.extend(texts)
        self._texts.clear()

    def wakes(self, entry: LoreEntry) -> bool:
        decorators, end = entry.decorators, len(self._messages)
        if "activate" in decorators:
            return True
        if "dont_activate_after_match" in decorators and self._earlier and self._matches(entry, 0, self._earlier):
            return False
        depth = end if "keep_activate_after_match" in decorators else entry.number("scan_depth", self._depth)
        return self._matches(entry, max(0, end - depth), end)

    def _matches(self, entry: LoreEntry, start: int, end: int) -> bool:
        def has(keys: Iterable[str | None]) -> bool | None:
            """None if there is no key to look for."""
            named = [name for key in keys if (name := self._named(key or ""))]
            return any(self._has(entry, key, start, end) for key in named) if named else None

        return (
            bool(entry.constant or (has(entry.keys) and not (entry.selective and has(entry.secondary_keys) is False)))
            and has(entry.decorators.get("additional_keys", "").split(",")) is not False
            and not has(entry.decorators.get("exclude_keys", "").split(","))
        )

    def _has(self, entry: LoreEntry, key: str, start: int, end: int) -> bool:
        if entry.use_regex and not _REGEX_SIGNS.isdisjoint(key):
            options = re2.Options()
            options.log_errors, options.case_sensitive = False, entry.case_sensitive
            pattern = key
            if literal := _REGEX_LITERAL.fullmatch(key):
                pattern = "".join(f"(?{flag})" for flag in literal[2] if flag in "ims") + literal[1]
            try:
                return bool(re2.search(pattern, self._text(start, end, True), options))
            except re2.error:
                pass  # Some editors set `use_regex` on every entry, so "C++ (the language" is a plain key.
        return (key if entry.case_sensitive else key.casefold()) in self._text(start, end, entry.case_sensitive)

    def _text(self, start: int, end: int, cased: bool) -> str:
        if (start, end, cased) not in self._texts:
            lore = self._lore if end == len(self._messages) else []
            text = "\n".join([*(message.content for message in self._messages[start:end]), *lore])
            self._texts[start, end, cased] = text if cased else text.casefold()
        return self._texts[start, end, cased]
