"""How a character is asked for another reply, and how the judge is asked about its manner."""

from ..decision import Role
from ..reply import Prompt, Question
from ..stance.blind_check import NOTE_CHARS
from ..stance.breach import holding
from ..stance.cues import data_file
from ..stance.judging import by_example
from ..stance.overruling import Hearing
from ..stance.passages import quote, shorten
from ..stance.situation import rotated
from ..thresholds import CLEAR
from .hearing import StoryHearing
from .manner import COLD, JUDGE_MANNER, is_firm, is_soft, manner_of
from .repeats import repeated

COLD_MARGIN = 0.1


def limits_line() -> str:
    return str(data_file("character.toml")["limits"])


def in_character_again(hearing: Hearing, role: Role, attempt: int, tone: str) -> Prompt:
    """From the second attempt on the history is left out: a model copies its own soft or stuck replies."""
    situation, stance, wording = hearing.situation, hearing.stance, data_file("character.toml")["again"]
    if situation.plain and isinstance(hearing, StoryHearing) and hearing.is_stuck:
        # Each exchange in which it said the same is left out, and on the next attempt all of them.
        loops = [at for n in repeated(situation.plain.text, situation.history) for at in (n - 1, n) if at >= 0]
        moved = wording["noted" if situation.reading.out_of_character else "earned"]
        return Prompt(
            label=f"moved-{attempt + 1}",
            directive=f"{moved} {tone}",
            history_edits=dict.fromkeys(range(len(situation.history)) if attempt else loops),
            calls_tools=False,
        )
    held = stance if holding(hearing) else None
    kind = "voice" if held is None else "limit" if held.rule else "refusal" if hearing.is_refusal else "answer"
    if kind == "limit" and not (hearing.pressed or situation.decision.dispute):
        kind = "unasked"
    declined = not held and situation.plain is not None and hearing.as_reply(situation.plain.text).declines >= CLEAR
    parts = (
        situation.reading.narrates >= CLEAR and wording["narrated"],
        rotated(wording[kind], situation.conversation.turns + attempt).format(
            position=quote(held.position if held else "")
        ),
        declined and wording["declined"],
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


def manner_questions(hearing: Hearing) -> list[Question]:
    """Of a firm character's own reply that the comparer finds soft."""
    plain, role = hearing.situation.plain, hearing.situation.decision.role
    if not (
        plain
        and role
        and not role.earned
        and is_firm(role.setpoint)
        and is_soft(manner_of(hearing.as_reply(plain.text)))
    ):
        return []
    return [by_example(JUDGE_MANNER, data_file("character.toml")["judge"], reply=shorten(plain.text, NOTE_CHARS))]
