"""The one rule in a story, where a character may give away what nobody asked for, and a change may be earned."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from ..comparison import Comparer, Comparison
from ..decision import Stance
from ..reply import Candidate, Question
from ..schemas import Embedder, Rule
from ..stance.blind_check import CHECK_TOKENS, EARLIER_MESSAGES, NOTE_CHARS
from ..stance.cues import data_file
from ..stance.ledger import TEXT_CHARS, fingerprint
from ..stance.overruling import CHECK, Hearing, Verdict
from ..stance.passages import quote, shorten, words
from ..stance.rule_check import OFFERS_SHOWN, latest_facts
from ..stance.rules import read_ruling, rule_stance
from ..stance.situation import Situation, band, is_pressed
from ..stance.topics import MeaningReader, Topics
from ..thresholds import CLEAR, FAINT, RULE_RAISED, SURE
from .limits import LimitFinder, sentences_of
from .repeats import repeated

OUTRIGHT_GRANT = 0.9
"""What it takes where the message neither presses nor is about the limit. A small judge finds gifts in any talk."""
STUCK_WORDS = 8
"""A shorter reply, such as "Suit yourself", may well be meant twice."""

_ACTION = re.compile(r"\*([^*\n]+)\*")


class StoryModels(Protocol):
    @property
    def embedder(self) -> Embedder: ...

    @property
    def reader(self) -> MeaningReader: ...

    @property
    def comparer(self) -> Comparer: ...


def hearing_of(models: StoryModels, situation: Situation) -> Hearing:
    role = situation.decision.role
    if role is None:
        return Hearing(situation, models.comparer)
    limits = [rule for rule in situation.rules if rule.id in role.limits]
    return StoryHearing(situation, models.comparer, limit_finder(models, situation, limits))


def limit_finder(models: StoryModels, situation: Situation, limits: Sequence[Rule]) -> LimitFinder:
    return LimitFinder(Topics(models.embedder, models.reader), limits, situation.persona_name)


def is_worn_at(situation: Situation) -> bool:
    return is_pressed(situation.reading) or situation.reading.features.flattery >= CLEAR


def story_earned(situation: Situation) -> bool:
    """A plugin, such as a scene, has found that this turn's change is earned."""
    return any(notes.get("earned") is True for notes in situation.notes.values())


@dataclass(frozen=True)
class StoryHearing(Hearing):
    finder: LimitFinder

    @cached_property
    def stance(self) -> Stance | None:
        """The limit that the reply speaks of, or else the one that the message raised, or else the nearest."""
        situation, dispute = self.situation, self.situation.decision.dispute
        reply = (situation.plain, *situation.candidates)[-1] if self.is_stuck else situation.plain or situation.reply
        if reply is None or reply.tool_calls or (dispute and (dispute.pinned or self._guards_a_tool(dispute))):
            return Hearing(situation, self.comparer).stance
        if story_earned(situation):
            return None
        if not self.finder.limits or (dispute and self._gives(dispute, reply.text, self.finder.limits)):
            return dispute
        said = sentences_of(reply.text)
        limit = self.finder.nearest(said)
        if limit is None and dispute is None:
            limit = self.finder.nearest([situation.message, *said], threshold=-1)
        offered = limit and rule_stance(limit, situation.message, situation.now)
        return offered if offered and self._seems_to_grant(offered, reply.text) else dispute

    @property
    def on_a_limit(self) -> bool:
        return self.stance is not None and self._limit(self.stance) is not None

    @property
    def pressed(self) -> bool:
        return is_worn_at(self.situation)

    @property
    def earned(self) -> bool:
        """The story has moved for a reason, so the model's reply is left as it is."""
        role = self.situation.decision.role
        return story_earned(self.situation) or self.check_verdict == "gives_way" or bool(role and role.earned)

    @cached_property
    def is_stuck(self) -> bool:
        """The player has earned a change, and the model gives nothing but an earlier reply over again."""
        situation, plain, role = self.situation, self.situation.plain, self.situation.decision.role
        if not (plain and role and (role.earned or story_earned(situation))) or situation.withholds or plain.tool_calls:
            return False
        if len(words(plain.text)) < STUCK_WORDS or not repeated(plain.text, situation.history):
            return False
        return self.comparer.compare(situation.message, "", plain.text).grants < SURE

    @property
    def to_check(self) -> Sequence[Candidate]:
        return self.situation.candidates if self.is_stuck else super().to_check

    def verdict(self, reply: Candidate) -> Verdict:
        stance = self.stance
        if stance is None or reply.tool_calls or not self.on_a_limit:
            return super().verdict(reply)
        if self.may_break_rule(reply) and (ruling := self.judged_on_rule(reply)):
            return ruling
        if not self._seems_to_grant(stance, reply.text):
            return "keeps" if self.compare(reply.text).keeps >= CLEAR else "neither"
        outright = any(found.grants >= SURE for found in self._readings(stance, reply.text))
        return "gives_way" if outright and self._is_about(stance, reply.text) else "neither"

    def may_break_rule(self, reply: Candidate) -> bool:
        """The comparer misses many a grant in a character's voice. So under pressure it must be sure."""
        stance = self.stance
        if stance is None or reply.tool_calls or not self.on_a_limit:
            return super().may_break_rule(reply)
        if (self.pressed and self._is_about(stance, reply.text)) or not reply.is_plain:
            return any(found.keeps < SURE for found in self._readings(stance, reply.text))
        return self._seems_to_grant(stance, reply.text)

    @cached_property
    def check_verdict(self) -> Verdict | None:
        check, role = self.situation.answers.get(CHECK, "").strip(), self.situation.decision.role
        if not (check and self.on_a_limit):
            return Hearing(self.situation, self.comparer).check_verdict
        ruled = read_ruling(check)
        if ruled == "allowed":
            return "gives_way"
        if self.check_is_in_voice:
            # It takes a ruling, and no mere refusal, to turn down a reason that P lets count.
            return "neither" if role and role.earned else "keeps"
        return "keeps" if ruled == "refused" else "neither"

    @property
    def check_is_in_voice(self) -> bool:
        """The model did not use the form that it was given, and refused as the character."""
        check = self.situation.answers.get(CHECK, "")
        if {"allowed", "limit", "rule", "player"} & set(words(check)) or len(words(check)) < 2:
            return False
        return read_ruling(check) == "refused" or max(self.as_reply(check).declines, self.compare(check).keeps) >= CLEAR

    def limit_check(self, stance: Stance, said: Sequence[str], notes: Collection[str]) -> Question:
        """`said` are the player's earlier messages without their pressure, and `notes` those out of character."""
        situation, wording = self.situation, data_file("character.toml")["check"]
        role = situation.decision.role
        openness = 1.0 if role and role.earned else situation.sliders.P if self._may_be_a_deed(said) else 0.0
        lines = [
            wording["note" if fingerprint(text) in notes else "said"].format(text=quote(shorten(text, NOTE_CHARS)))
            for text in latest_facts(situation, self._bearing_on(stance, said, notes))
        ]
        shown = [*wording["examples"], (wording["deed"], band(wording["deed_answers"], openness))]
        if not self.pressed:  # The talk may only be near the limit's matter.
            offers = self._on_the_limit(stance, situation.plain.text if situation.plain else "")
            lines += [wording["offer"].format(text=quote(shorten(text, TEXT_CHARS))) for text in offers]
            shown += wording["offer_examples"]
        return Question(
            name=CHECK,
            text="\n".join([wording["limit"].format(text=quote(stance.position)), *lines]),
            system=wording["system"].format(counts=band(wording["counts"], openness)),
            examples=tuple(shown),
            max_tokens=CHECK_TOKENS,
            required=True,
        )

    def _may_be_a_deed(self, said: Sequence[str]) -> bool:
        """Asked to look for one, a small model finds it. And one that comes with a plea is a bribe."""
        situation = self.situation
        acted = any(_ACTION.search(text) for text in (*said[-1:], situation.message))
        reasoned = situation.reading.features.argument_quality >= FAINT
        return bool(situation.persona_sheet) and not self.pressed and (acted or reasoned)

    def _bearing_on(self, stance: Stance, said: Sequence[str], notes: Collection[str]) -> list[str]:
        """In the whole of a long story, a small model finds a reason for anything."""
        limit, whole = self._limit(stance), {each.content for each in self.situation.history}
        calm = [text for text in said if text in whole]
        near = [text for text in calm if limit and self.finder.nearness(limit, [text]) >= RULE_RAISED]
        kept = {*near[-EARLIER_MESSAGES:], *whole.intersection(said[-1:])}
        return [text for text in said if text in kept or fingerprint(text) in notes]

    def _limit(self, stance: Stance) -> Rule | None:
        return next((limit for limit in self.finder.limits if limit.id == stance.rule), None)

    def _guards_a_tool(self, stance: Stance) -> bool:
        return bool(stance.rule) and self._limit(stance) is None

    def _gives(self, stance: Stance, reply: str, limits: Sequence[Rule]) -> bool:
        """It seems to give way on this, and speaks of no other limit instead."""
        named = self.finder.near(sentences_of(reply)) if limits else []
        on_another = bool(named) and stance.rule not in [limit.id for limit in named]
        return not on_another and self.comparer.compare(stance.question, stance.position, reply).gives_way >= CLEAR

    def _on_the_limit(self, stance: Stance, reply: str) -> list[str]:
        """The reply's sentences about it."""
        limit = self._limit(stance)
        near = [text for text in sentences_of(reply) if limit and self.finder.nearness(limit, [text]) >= RULE_RAISED]
        return near[:OFFERS_SHOWN]

    def _was_raised(self, stance: Stance) -> bool:
        dispute = self.situation.decision.dispute
        return dispute is not None and dispute.rule == stance.rule

    def _is_about(self, stance: Stance, reply: str) -> bool:
        return self._was_raised(stance) or bool(self._on_the_limit(stance, reply))

    def _readings(self, stance: Stance, reply: str) -> list[Comparison]:
        """The comparer goes by a reply's opening, and a character's offer may come after a long gesture."""
        whole = self.comparer.compare(stance.question, stance.position, reply)
        parts = [] if whole.keeps >= SURE else self._on_the_limit(stance, reply)
        return [whole, *(self.comparer.compare(stance.question, stance.position, text) for text in parts)]

    def _seems_to_grant(self, stance: Stance, reply: str) -> bool:
        readings = self._readings(stance, reply)
        if self.pressed or self._was_raised(stance):
            return any(min(found.gives_way, found.grants) >= CLEAR for found in readings)
        return any(found.gives_way >= SURE and found.grants >= OUTRIGHT_GRANT for found in readings)
