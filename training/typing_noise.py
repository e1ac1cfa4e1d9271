"""Makes written text look typed, so that style never tells a written row from a real one."""

import random
import re

_STOPS = re.compile(r"[.,!?¿¡](?=\s|$)|[。！？，]")
_LONG_WORD = re.compile(r"[^\W\d\u2e80-\ud7ff]{5,}")


def as_typed(text: str, chance: random.Random) -> str:
    """Every character keeps its place, so marked spans still hold."""
    typed = text.lower() if chance.random() < 0.6 else text
    roll = chance.random()
    if roll < 0.3:
        typed = _STOPS.sub(" ", typed)
    elif roll < 0.7:
        typed = typed.rstrip(".。").ljust(len(typed))
    if chance.random() < 0.3 and (words := list(_LONG_WORD.finditer(typed))):
        start, end = chance.choice(words).span()
        at = chance.randrange(start + 1, end - 1)
        typed = typed[:at] + typed[at + 1] + typed[at] + typed[at + 2 :]
    return typed if len(typed) == len(text) else text
