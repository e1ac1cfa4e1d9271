"""Decides what a reply does, and whether the model's plain reply stands."""

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.decision import Decision, Stance, StanceOutcome
from rag_engine.policy.governor import decide, next_terms
from rag_engine.policy.reply import Candidate, Component, Question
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


class Governor(Plugin):
    """Holds under pressure, reconsiders for a reason, and remembers the terms that it has set."""

    @hookimpl
    def govern(self, turn: Turn) -> Decision:
        disputed = self._dispute(turn)
        rules = self._rules(turn, disputed)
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
        recalled = self._recalled(turn).with_message(turn.message, turn.reading)
        recalled = recalled.with_pressure(turn.message, turn.reading) if turn.rules else recalled
        recalled = recalled.with_dispute(turn.message) if turn.defended else recalled
        return Changes(terms=terms, clear_terms=terms is None, conversation=recalled.model_dump(mode="json"))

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

    def _rules(self, turn: Turn, disputed: Stance | None) -> list[Stance]:
        """A rule takes the place of an answer or a refusal on its matter. A pin or any other commitment stays."""
        if not turn.rules or (disputed and disputed.pinned):
            return []
        if disputed and is_pressed(turn.reading):
            about = [disputed.question, disputed.position, turn.message]
            if not nearest_rules(self._topics, turn.rules, about, RULE_RAISED):
                return []
        return rules_at_stake(self._topics, turn.situation, self._said(turn))

    def _check(self, turn: Turn, hearing: Hearing) -> list[Question]:
        if (stance := hearing.stance) is None or not hearing.wants_check:
            return []
        if stance.rule:
            return [rule_check(hearing, stance, self._said(turn))]
        return [blind_check(hearing, stance, self._exchanges(turn))]

    @property
    def _topics(self) -> Topics:
        return Topics(self.host.embedder, self.host.reader)

    def _hearing(self, turn: Turn) -> Hearing:
        return Hearing(turn.situation, self.host.comparer)

    def _said(self, turn: Turn) -> list[str]:
        return self._recalled(turn).unpressed(turn.history)

    def _recalled(self, turn: Turn) -> Recollection:
        recalled = Recollection.model_validate(turn.conversation.plugins.get(self.name, {}))
        return recalled.with_last_answer(turn.last_answer, turn.reading, turn.fiction)

    def _exchanges(self, turn: Turn) -> list[Exchange]:
        return exchanges(turn.history, self._recalled(turn))
