"""How a character is asked for another reply: in its own voice, and in new words."""

from ..decision import Role
from ..reply import Prompt
from ..stance.breach import holding
from ..stance.cues import data_file
from ..stance.overruling import Hearing
from ..stance.passages import quote
from ..stance.situation import rotated
from ..thresholds import CLEAR
from .manner import COLD, is_firm

COLD_MARGIN = 0.1


def limits_line() -> str:
    return str(data_file("character.toml")["limits"])


def in_character_again(hearing: Hearing, role: Role, attempt: int, tone: str) -> Prompt:
    """From the second attempt on the history is left out: a model copies its own soft or stuck replies."""
    situation, stance, wording = hearing.situation, hearing.stance, data_file("character.toml")["again"]
    held = stance if holding(hearing) else None
    kind = "voice" if held is None else "limit" if held.rule else "refusal" if hearing.is_refusal else "answer"
    declined = not held and situation.plain is not None and hearing.as_reply(situation.plain.text).declines >= CLEAR
    parts = (
        rotated(wording[kind], situation.conversation.turns + attempt).format(
            position=quote(held.position if held else "")
        ),
        declined and wording["declined"],
        situation.reading.narrates >= CLEAR and wording["narrated"],
        is_firm(role.setpoint) and wording["firm"],
        role.setpoint.warmth <= COLD + COLD_MARGIN and wording["cold"],
        wording["fresh"],
        tone,
    )
    return Prompt(
        label=f"{'held' if held else 'voice'}-{attempt + 1}",
        directive=" ".join(part for part in parts if part),
        history_edits=dict.fromkeys(range(len(situation.history) if attempt else 0)),
        calls_tools=False,
    )
