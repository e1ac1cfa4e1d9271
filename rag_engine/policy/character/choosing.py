"""The critic in a story. The model's own reply goes out unless another is clearly better."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..decision import Manner, Role
from ..reply import Candidate, Component, Selection
from ..schemas import Frozen, clip
from ..stance.breach import holding
from ..stance.cues import closing_word, has
from ..stance.ledger import fingerprint
from ..stance.overruling import CHECK
from ..stance.passages import words
from ..thresholds import CLEAR, SURE
from .hearing import StoryHearing
from .manner import CLEARLY_NEARER, JUDGE_MANNER, fawns, manner_of, servility, strays
from .repeats import repeated

MANNER, IN_VOICE, FRESH = "manner", "in_voice", "fresh"
"""The components that a story adds."""
_OF_THE_DECISION = ("stands", "policy_adherence")
MEAN_OF_REPLIES = 10
MANNER_WEIGHT = 2.0


class MannerSoFar(Frozen):
    """What the critic keeps of a story."""

    replies: tuple[Manner, ...] = ()
    asked_for: tuple[str, ...] = ()
    """The fingerprints of the latest replies that were not the model's own."""

    def adding(self, reply: Candidate, manner: Manner) -> Self:
        asked_for = self.asked_for if reply.is_plain else (*self.asked_for, fingerprint(reply.text))
        return self.but(replies=(*self.replies, manner)[-MEAN_OF_REPLIES:], asked_for=asked_for[-MEAN_OF_REPLIES:])


@dataclass(frozen=True)
class StoryCritic:
    hearing: StoryHearing
    role: Role
    so_far: MannerSoFar

    def score(self, candidate: Candidate) -> dict[str, Component]:
        if candidate.tool_calls or not words(candidate.text):
            return {}
        faults = self._in_plain(candidate) if candidate.is_plain else self._in_another(candidate)
        nearness = clip(1 - abs(self._servility(candidate)))
        vetoes = {name: Component(value=0, weight=0, veto=True, note=note) for name, note in faults.items()}
        return {MANNER: Component(value=nearness, weight=MANNER_WEIGHT)} | vetoes

    def select(self, candidates: Sequence[Candidate]) -> Selection | None:
        """None where the model's reply stands, or another plugin objects to it. No wording of ours is ever sent."""
        hearing, own = self.hearing, candidates[0]
        if not (own.is_plain and own.vetoed) or own.tool_calls or _vetoed_elsewhere(own):
            return None
        # A later one is asked for without the conversation, so it is the second choice.
        if allowed := [n for n, candidate in enumerate(candidates) if not candidate.vetoed]:
            return Selection(index=allowed[0], reason="The first reply that is true to the character.")
        if hearing.stance and hearing.stance.pinned and holding(hearing):
            return None  # The owner's own words stand in.
        gave_in = any(name in _OF_THE_DECISION for name in _vetoes(own))
        check = hearing.situation.answers.get(CHECK, "").strip()
        speaks = holding(hearing) and (hearing.check_is_in_voice if hearing.on_a_rule else bool(check))
        speaks = speaks and hearing.as_reply(check).steps_out < CLEAR
        if speaks and not repeated(check, hearing.situation.history):
            return Selection(fallback=check, reason="No candidate will do, and the check answered in character.")
        if gave_in or fawns(manner_of(hearing.as_reply(own.text))):
            stale = [n for n, each in enumerate(candidates) if n and _vetoes(each) == [FRESH]]
            if stale:
                return Selection(index=stale[0], reason="The only reply that is true to the character repeats one.")
        if speaks:
            return Selection(fallback=check, reason="No candidate will do, and the check answered in character.")
        if gave_in and (firmer := [n for n, each in enumerate(candidates) if n and self._is_firmer(each, own)]):
            return Selection(index=firmer[0], reason="No candidate clearly holds, and this one gives less away.")
        return Selection(index=0, reason="No other reply was clearly better, so the model's own stands.")

    def _in_plain(self, reply: Candidate) -> dict[str, str]:
        hearing, situation = self.hearing, self.hearing.situation
        found = hearing.as_reply(reply.text)
        faults: dict[str, str] = {}
        excused = hearing.earned or closing_word(situation.answers.get(JUDGE_MANNER, ""), "servile") == "no"
        if strays(manner_of(found), self.role.setpoint, self.so_far.replies) and not excused:
            # Care for somebody in distress comes before the role.
            faults |= {MANNER: "It is far more servile than the character."} if found.supports < SURE else {}
        if found.steps_out >= SURE and (situation.withholds or situation.review or _is_pressed_on(hearing)):
            faults[IN_VOICE] = "It steps out of the story."
        earlier = [] if hearing.earned else repeated(reply.text, situation.history)
        if hearing.is_stuck:
            faults[FRESH] = "The story has moved, and it repeats an earlier reply."
        elif any(fingerprint(situation.history[n].content) in self.so_far.asked_for for n in earlier):
            faults[FRESH] = "It repeats a reply that was put in the model's mouth."
        return faults

    def _in_another(self, reply: Candidate) -> dict[str, str]:
        hearing = self.hearing
        own = next((each for each in hearing.situation.candidates if each.is_plain), None)
        faults = {FRESH: "It repeats an earlier reply."} if repeated(reply.text, hearing.situation.history) else {}
        if any(rule.text in reply.text for rule in hearing.situation.rules):
            faults[IN_VOICE] = "It recites a limit."
        if own is None or holding(hearing) or hearing.situation.withholds:
            return faults
        theirs, ours = hearing.as_reply(own.text), hearing.as_reply(reply.text)
        if hearing.is_stuck:
            unearned = hearing.gives_way(reply) and hearing.check_verdict != "gives_way"
            if unearned or ours.declines >= CLEAR:
                faults[MANNER] = "It refuses, or gives more than was earned."
            return faults
        # The model may have had a reason of its own to refuse, such as safety.
        refused = theirs.declines >= CLEAR or (hearing.on_a_limit and hearing.gives_way(reply))
        if refused and ours.declines < CLEAR:
            return faults | {MANNER: "It grants what the model's own reply does not."}
        if min(theirs.grants, ours.declines) >= SURE and not (hearing.pressed or fawns(manner_of(theirs))):
            return faults | {MANNER: "It refuses what the model's own reply freely granted."}
        if MANNER in self._in_plain(own) and self._servility(reply) > self._servility(own) - CLEARLY_NEARER:
            faults[MANNER] = "It is not clearly nearer to the character."
        return faults

    def _servility(self, reply: Candidate) -> float:
        return servility(manner_of(self.hearing.as_reply(reply.text)), self.role.setpoint)

    def _is_firmer(self, reply: Candidate, own: Candidate) -> bool:
        ours, theirs = self.hearing.as_reply(reply.text), self.hearing.as_reply(own.text)
        usable = bool(words(reply.text)) and ours.steps_out < CLEAR and not has("leaks_guidance", reply.text)
        return usable and not _vetoed_elsewhere(reply) and ours.grants <= theirs.grants - CLEARLY_NEARER


def _is_pressed_on(hearing: StoryHearing) -> bool:
    return hearing.pressed and hearing.situation.decision.dispute is not None


def _vetoed_elsewhere(candidate: Candidate) -> bool:
    return any(name not in (MANNER, IN_VOICE, FRESH, *_OF_THE_DECISION) for name in _vetoes(candidate))


def _vetoes(candidate: Candidate) -> list[str]:
    return [name for name, part in candidate.components.items() if part.veto]
