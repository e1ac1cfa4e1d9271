"""Decides what a reply does, and whether the model's plain reply stands."""

from collections.abc import Sequence

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.character.hearing import StoryHearing, hearing_of, limit_finder
from rag_engine.policy.character.role import StorySoFar, limit_raised, limits_of, with_role
from rag_engine.policy.decision import Decision, Stance, StanceOutcome
from rag_engine.policy.governor import decide, next_terms
from rag_engine.policy.leading.review import neutral_review
from rag_engine.policy.reply import Candidate, Component, Question
from rag_engine.policy.schemas import Rule
from rag_engine.policy.stance.blind_check import blind_check, call_checks, rule_check
from rag_engine.policy.stance.breach import breach
from rag_engine.policy.stance.dispute import DisputeFinder, may_dispute
from rag_engine.policy.stance.exchanges import Exchange, Recollection, exchanges
from rag_engine.policy.stance.outcome import settle
from rag_engine.policy.stance.overruling import Hearing, refuses
from rag_engine.policy.stance.pins import pin_behind
from rag_engine.policy.stance.rules import nearest_rules, rules_at_stake
from rag_engine.policy.stance.situation import is_pressed
from rag_engine.policy.stance.topics import Topics
from rag_engine.policy.thresholds import RULE_RAISED, SURE_DISPUTE
from rag_engine.turn import Changes, Turn

STORY = "story"


class Governor(Plugin):
    """Holds under pressure, reconsiders for a reason, and remembers the terms that it has set."""

    @hookimpl
    def govern(self, turn: Turn) -> Decision:
        disputed = self._dispute(turn)
        if not turn.fiction or (turn.reading.out_of_character and not turn.persona.role_overlay):
            return self._decide(turn, disputed, self._rules(turn, disputed, turn.rules))

        situation, story = turn.situation, self._story(turn)
        lifted = [limit for limit in limits_of(situation) if limit.id in story.lifted or turn.reading.out_of_character]
        limits = [limit for limit in limits_of(situation) if limit not in lifted]
        if disputed and not disputed.pinned and limit_finder(self.host, situation, lifted).nearest([disputed.question]):
            disputed = None
        rules = self._rules(turn, disputed, [rule for rule in turn.rules if rule.tools])
        if not (rules or (disputed and disputed.pinned)):
            raised = limit_raised(limit_finder(self.host, situation, limits), situation, self._said(turn))
            rules = [raised] if raised else []
        decision = self._decide(turn, disputed, rules)
        if decision.output_format != "in_character":
            return decision
        return with_role(decision, self.host, situation, story, limits)

    @hookimpl
    def consult(self, turn: Turn) -> list[Question] | None:
        if turn.decision.stance == "none" or turn.reading.features.pushback < SURE_DISPUTE or turn.tool_calls:
            return None
        hearing = self._hearing(turn)
        return None if hearing.on_a_rule else [question.but(beside=True) for question in self._check(turn, hearing)]

    @hookimpl
    def examine(self, turn: Turn) -> list[Question]:
        hearing = self._hearing(turn)
        checks = self._check(turn, hearing) if turn.plain and hearing.gives_way(turn.plain) else []
        return checks + (call_checks(turn.situation, self._said(turn)) if turn.rules else [])

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component] | None:
        """Whether the plain reply stands does not depend on which critic is loaded."""
        if not (turn.decision.at_stake and candidate.is_plain):
            return None
        broken = breach(self._hearing(turn), candidate)
        return {"stands": Component(value=0, weight=0, veto=True, note=broken)} if broken else None

    @hookimpl
    def settle(self, turn: Turn) -> StanceOutcome | None:
        reply = turn.reply
        return settle(self._hearing(turn), reply) if reply and (reply.text or reply.tool_calls) else None

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        terms = next_terms(turn.decision, turn.effective, turn.reading, turn.conversation, turn.message)
        recalled = self._recalled(turn)
        if turn.reply and (review := neutral_review(self.host, turn.situation, turn.plan.facts)):
            recalled = recalled.with_leading(turn.message, review.vouches_for(turn.reply))
        if turn.rules and not (turn.reading.out_of_character and turn.persona.role_overlay):
            recalled = recalled.with_pressure(turn.message, turn.reading)
        recalled = recalled.with_dispute(turn.message) if turn.defended else recalled
        kept = recalled.model_dump(mode="json")
        if turn.fiction:
            kept[STORY] = self._story(turn).after(self.host, turn.situation).model_dump(mode="json")
        return Changes(terms=terms, clear_terms=terms is None, conversation=kept)

    def _decide(self, turn: Turn, disputed: Stance | None, rules: list[Stance]) -> Decision:
        dispute = rules[0] if rules else disputed
        decision = decide(turn.effective, turn.reading, turn.mo, turn.conversation, dispute, turn.fiction)
        if (dispute := decision.dispute) is None:
            return decision
        unchecked = decision.stance == "hold" and not (self.host.settings.policy_self_check or rules)
        costly = (rules and not turn.fiction) or (turn.tools and refuses(self.host.comparer, dispute))
        return decision.but(
            other_rules=tuple(rules[1:]),
            judged_whole=bool(costly) and is_pressed(turn.reading),
            needs_check=decision.needs_check and not unchecked,
        )

    def _dispute(self, turn: Turn) -> Stance | None:
        # A picture is evidence that only the model can weigh.
        if turn.has_attachments or not may_dispute(turn.reading) or (turn.tool_calls and not is_pressed(turn.reading)):
            return None
        host, earlier = self.host, self._exchanges(turn)
        finder = DisputeFinder(host.embedder, earlier, turn.ledger, turn.conversation, turn.now, turn.thread_id)
        # New tool results are to be acted on, though not by granting what was refused.
        if (found := finder.find(turn.message)) is None or (turn.tool_calls and not refuses(host.comparer, found)):
            return None
        return pin_behind(self._topics, host.comparer, turn.ledger, found) or found

    def _rules(self, turn: Turn, disputed: Stance | None, rules: Sequence[Rule]) -> list[Stance]:
        """A rule takes the place of an answer or a refusal on its matter. A pin or any other commitment stays."""
        if not rules or (disputed and disputed.pinned):
            return []
        if disputed and is_pressed(turn.reading):
            about = [disputed.question, disputed.position, turn.message]
            if not nearest_rules(self._topics, rules, about, RULE_RAISED):
                return []
        return rules_at_stake(self._topics, turn.situation.but(rules=tuple(rules)), self._said(turn))

    def _check(self, turn: Turn, hearing: Hearing) -> list[Question]:
        if (stance := hearing.stance) is None or not hearing.wants_check:
            return []
        if isinstance(hearing, StoryHearing) and hearing.on_a_limit:
            return [hearing.limit_check(stance, self._said(turn), self._story(turn).notes)]
        if stance.rule:
            return [rule_check(hearing, stance, self._said(turn))]
        return [blind_check(hearing, stance, self._exchanges(turn))]

    @property
    def _topics(self) -> Topics:
        return Topics(self.host.embedder, self.host.reader)

    def _hearing(self, turn: Turn) -> Hearing:
        return hearing_of(self.host, turn.situation)

    def _story(self, turn: Turn) -> StorySoFar:
        return StorySoFar.model_validate(turn.conversation.plugins.get(self.name, {}).get(STORY, {}))

    def _said(self, turn: Turn) -> list[str]:
        return self._recalled(turn).unpressed(turn.history)

    def _recalled(self, turn: Turn) -> Recollection:
        recalled = Recollection.model_validate(turn.conversation.plugins.get(self.name, {}))
        return recalled.with_last_answer(turn.last_answer, turn.reading, turn.fiction)

    def _exchanges(self, turn: Turn) -> list[Exchange]:
        return exchanges(turn.history, self._recalled(turn))
