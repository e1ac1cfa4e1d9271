"""Tells a system prompt that sets up a character from one that sets up an assistant."""

import re2

from .resources import read_toml

_OPENING_CHARS = 8_000
_PATTERNS = read_toml("characters.toml")
_STORY, _CAST, _SERVICE, _SHEET_FIELD = (
    re2.compile("|".join(f"(?:{pattern})" for pattern in _PATTERNS[name]))
    for name in ("story", "cast", "service", "sheet_field")
)


def sets_up_character(system_prompt: str) -> bool:
    """A name or a job alone ("You are Ava, a support agent") is no character: fiction relaxes the safety reading."""
    opening = system_prompt[:_OPENING_CHARS]
    if _STORY.search(opening):
        return True
    sheet = len({field.lower() for field in _SHEET_FIELD.findall(opening)}) > 1
    return (sheet or bool(_CAST.search(opening))) and not _SERVICE.search(opening)
