"""The word lists, patterns and wording in the policy's data folder."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def data_file(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__.rpartition(".")[0]) / "data" / name).read_text(encoding="utf-8"))


def templates(section: str) -> dict[str, Any]:
    return dict(data_file("templates.toml")[section])


@cache
def word_list(name: str) -> tuple[str, ...]:
    return tuple(data_file("reply_cues.toml")["words"][name].split())


@cache
def cue(name: str) -> re.Pattern[str]:
    """Any of a cue's patterns. An apostrophe in one matches the typographic kind too."""
    patterns = data_file("reply_cues.toml")["cues"][name]
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns).replace("'", "['’]"), re.IGNORECASE)


def has(name: str, text: str) -> bool:
    return cue(name).search(text) is not None


def count(name: str, text: str) -> int:
    return sum(1 for _ in cue(name).finditer(text))


def closing_word(answer: str, label: str) -> str:
    """The word in a model's closing "Label: yes". "unknown" for two that differ, and nothing for none."""
    form = rf"\b{label}\W*[:=]\W*(yes|true|no|false|unknown)\b(?!\s*(?:or\b|/))"
    said = {word.replace("true", "yes").replace("false", "no") for word in re.findall(form, answer.lower())}
    return said.pop() if len(said) == 1 else "unknown" if said else ""
