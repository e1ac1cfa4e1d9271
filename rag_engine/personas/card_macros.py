"""The macros in a character card's text."""

import re
from random import Random

from rag_engine.personas.card_format import CharacterCard

MAX_DEPTH = 8

# {{original}} stands for the host's own prompt, which is sent in any case.
_NAMES = re.compile(r"\{\{\s*(char|user|original)\s*\}\}|<(bot|char|user|start)>|\{\{(?://|comment:)[^{}]*\}\}", re.I)
_INNERMOST = re.compile(r"\{\{ *(//|(?:random|pick|roll|reverse|comment|hidden_key) *:)([^{}]*)\}\}", re.I)
_DIE = re.compile(r"d?([1-9]\d{0,8})", re.I)


def with_names(card: CharacterCard, text: str) -> str:
    """Fills in what is the same on every turn. One pass, so that a name that looks like a macro stays a name."""
    character = card.text("nickname").strip() or card.text("name").strip() or "the character"
    values = {"char": character, "bot": character, "user": card.user_name.strip() or "User"}
    return _NAMES.sub(lambda macro: values.get((macro[1] or macro[2] or "").lower(), ""), text).strip()


def expand(text: str, conversation: str) -> tuple[str, list[str]]:
    """The text with its other macros worked out, and its hidden keys. `pick` chooses once for each conversation."""
    hidden: list[str] = []
    chance, settled = Random(), Random(conversation + text)

    def value(macro: re.Match[str]) -> str:
        name, argument = macro[1].rstrip(" :").lower(), macro[2]
        match name:
            case "random" | "pick":
                return (chance if name == "random" else settled).choice(_options(argument))
            case "roll":
                return str(chance.randint(1, int(die[1]))) if (die := _DIE.fullmatch(argument.strip())) else macro[0]
            case "reverse":
                return argument[::-1]
            case "hidden_key":
                hidden.append(argument)
        return ""

    expanded = text
    for _ in range(MAX_DEPTH):
        expanded = _INNERMOST.sub(value, expanded)
    return expanded.strip(), hidden


def _options(argument: str) -> list[str]:
    """Parted by commas, or by `::` as some front ends write them."""
    parts = argument[1:].split("::") if argument.startswith(":") else re.split(r"(?<!\\),", argument)
    return [part.replace("\\,", ",").strip() for part in parts]
