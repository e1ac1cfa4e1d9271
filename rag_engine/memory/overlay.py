"""An overlay: the style of one reply. It is never stored."""

import math

from pydantic import JsonValue

from rag_engine.policy.schemas import JsonObject
from rag_engine.policy.stance.passages import quote, shorten
from rag_engine.storage.chat_memory import as_object, as_text
from rag_engine.wordlists import data

MIDDLE = 5
MARKED = 1.5
STRONG = 3.5
"""Distances from the middle of the scale: nearer than MARKED, a trait says nothing."""
NAME_CHARS = 60


def overlay_hint(overlay: JsonObject | None) -> str:
    """One sentence, or nothing. Traits that are unknown, or are not numbers, are ignored."""
    overlay = overlay or {}
    traits = {name.lower(): _level(value) for name, value in as_object(overlay.get("traits")).items()}
    manners = [
        "very " * (abs(lean) >= STRONG) + ends[lean > 0]
        for name, ends in data("overlay").items()
        if abs(lean := traits.get(name, MIDDLE) - MIDDLE) >= MARKED
    ]
    name = shorten(as_text(overlay.get("name")).strip(), NAME_CHARS)
    style = f"Use the style {quote(name)} for this reply" if name else "Style for this reply"
    if manners:
        return f"{style}: be {'; '.join(manners)}."
    return f"{style}." if name else ""


def _level(value: JsonValue) -> float:
    """A form's slider may send its number as text."""
    try:
        level = float(value) if isinstance(value, int | float | str) else MIDDLE
    except (ValueError, OverflowError):
        return MIDDLE
    return level if math.isfinite(level) else MIDDLE
