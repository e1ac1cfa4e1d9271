"""The cards that join the system message, as lines."""

import json
from collections.abc import Sequence

from rag_engine.policy.stance.passages import shorten
from rag_engine.storage.memory_cards import Card

PROMPT_CARDS = {
    "user_identity": (1, "About the user"),
    "assistant_identity": (1, "About you"),
    "user_instructions": (1, "The user's standing instructions"),
    "style": (3, "The user's wishes on style"),
    "style_mode": (3, "Style mode"),
    "preference": (5, "The user's preference"),
}
"""For each kind, how many cards the prompt takes and what it calls them."""
CARD_CHARS = 4_000


def standing_lines(cards: Sequence[Card]) -> tuple[str, ...]:
    """Of each kind the newest, from cards given newest first."""
    lines = []
    for kind, (most, label) in PROMPT_CARDS.items():
        texts = [text for card in cards if card.kind == kind and (text := _one_line(card))]
        lines += [f"{label}: {text}" for text in texts[:most]]
    return tuple(lines)


def _one_line(card: Card) -> str:
    text = card.text.strip() or (json.dumps(card.payload, ensure_ascii=False) if card.payload else "")
    return " ".join(shorten(text, CARD_CHARS).split())
