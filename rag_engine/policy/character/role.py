"""What a story has changed in a character so far, and what the Governor makes of that for one turn."""

import re
from collections.abc import Sequence
from typing import Self

from ..decision import Decision, Role, Stance
from ..invariants import gate_threshold
from ..schemas import Frozen, Rule
from ..stance.cues import data_file
from ..stance.exchanges import EXCHANGES_READ
from ..stance.ledger import fingerprint
from ..stance.rules import MESSAGES_READ, rule_stance
from ..stance.situation import Situation
from ..thresholds import CLEAR, RULE_NEAR
from .hearing import StoryModels, is_worn_at, limit_finder, story_earned
from .limits import LimitFinder
from .manner import Temper, is_firm, setpoint, temper_of

SOFTENS = 0.1
"""A note that leans so far toward warmth or meekness frees the manner. To make it firm takes a clear one."""
RELEASES = 0.45
"""The cosine from which a note sets every limit aside."""

_MARKER = re.compile(r"^\s*//|[()\[\]]|\b(?:ooc|out of character)\b:?", re.IGNORECASE)


class StorySoFar(Frozen):
    """It holds ids and fingerprints, and none of the text."""

    lifted: tuple[str, ...] = ()
    """The limits that a note or a scene has set aside."""
    notes: tuple[str, ...] = ()
    """The messages that were out of character."""
    temper: Temper | None = None
    """From the latest note on the character's manner. It takes the sheet's place."""

    def after(self, models: StoryModels, situation: Situation) -> Self:
        noted = situation.reading.out_of_character
        if not (noted or story_earned(situation)):
            return self
        # A client's own prompt can make any persona's turn fiction, and must not undo an owner's rules that way.
        # And the reader takes some play for a note, so only one that is marked as such lifts a limit for good.
        marked = bool(situation.persona_sheet and _MARKER.search(situation.message))
        movable = limits_of(situation) if marked or story_earned(situation) else []
        finder = limit_finder(models, situation, movable)
        note = _MARKER.sub(" ", situation.message).strip()
        released = noted and any(
            finder.topics.nearness(text, [note]) >= RELEASES for text in data_file("character.toml")["releases"]
        )
        lifted = [limit.id for limit in (movable if released else finder.near([note]))]
        story = self.but(lifted=tuple(dict.fromkeys((*self.lifted, *lifted))))
        if not noted:
            return story
        temper = temper_of(models.reader, models.comparer, note)
        if released or max(temper) >= SOFTENS:
            story = story.but(temper=Temper(deference=1, warmth=1))
        elif min(temper) <= -CLEAR:
            story = story.but(temper=temper)
        return story.but(notes=(*self.notes, fingerprint(situation.message))[-EXCHANGES_READ:])


def limits_of(situation: Situation) -> list[Rule]:
    """A rule that guards a tool is no part of the story."""
    return [rule for rule in situation.rules if not rule.tools]


def limit_raised(finder: LimitFinder, situation: Situation, said: Sequence[str]) -> Stance | None:
    """`said` are the player's earlier messages: a bare plea is about what they asked before."""
    if limit := finder.nearest([situation.message]):
        return rule_stance(limit, situation.message, situation.now)
    if not is_worn_at(situation):
        return None
    for request in reversed([text for text in said[-MESSAGES_READ:] if text]):
        if limit := finder.nearest([request]):
            return rule_stance(limit, request, situation.now)
    limit = finder.nearest([situation.message], RULE_NEAR)
    return rule_stance(limit, situation.message, situation.now) if limit else None


def with_role(
    decision: Decision, models: StoryModels, situation: Situation, story: StorySoFar, limits: Sequence[Rule]
) -> Decision:
    """`limits` are those in force."""
    reading = situation.reading
    temper = story.temper or temper_of(
        models.reader, models.comparer, situation.persona_sheet or situation.instructions
    )
    wanted = setpoint(situation.sliders, temper)
    reasoned = reading.features.argument_quality >= gate_threshold(situation.sliders.P, reading.features)
    unbegged = reading.pleading < CLEAR
    nearest = (
        limit_finder(models, situation, limits_of(situation)).nearest([situation.message]) if story.lifted else None
    )
    opened = nearest is not None and nearest.id in story.lifted
    one_reply = situation.choices == 1 and not situation.structured
    # These have prompts of their own, which only a limit is worth giving up.
    prompted = situation.review or decision.ground == "terms_accepted"
    role = Role(
        setpoint=wanted,
        limits=tuple(limit.id for limit in limits),
        earned=reading.out_of_character or opened or (reasoned and unbegged and bool(situation.persona_sheet)),
        judged_first=one_reply and (bool(limits) or reading.out_of_character or (is_firm(wanted) and not prompted)),
    )
    raised = decision.dispute is not None and decision.dispute.rule in role.limits
    return decision.but(role=role, judged_whole=decision.judged_whole or (raised and is_worn_at(situation)))
