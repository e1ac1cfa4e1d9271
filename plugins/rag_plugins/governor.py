"""Decides what a reply does, and whether the model's plain reply stands."""

from rag_engine.hooks import Candidate, Changes, Component, Decision, Plugin, Question, StanceOutcome, Turn, hookimpl
from rag_engine.policy.character.hearing import hearing_of
from rag_engine.policy.governor import next_terms
from rag_engine.policy.leading.review import neutral_review
from rag_engine.policy.stakes import Stakes
from rag_engine.policy.stance.breach import breach
from rag_engine.policy.stance.outcome import settle


class Governor(Plugin):
    """Holds under pressure, reconsiders for a reason, and remembers the terms that it has set."""

    @hookimpl
    def govern(self, turn: Turn) -> Decision:
        return self._stakes(turn).decision(self.host.settings.policy_self_check)

    @hookimpl
    def consult(self, turn: Turn) -> list[Question] | None:
        return self._stakes(turn).early_checks() or None

    @hookimpl
    def examine(self, turn: Turn) -> list[Question]:
        return self._stakes(turn).checks()

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component] | None:
        """Whether the plain reply stands does not depend on which critic is loaded."""
        if not (turn.decision.at_stake and candidate.is_plain):
            return None
        broken = breach(hearing_of(self.host, turn.situation), candidate)
        return {"stands": Component(value=0, weight=0, veto=True, note=broken)} if broken else None

    @hookimpl
    def settle(self, turn: Turn) -> StanceOutcome | None:
        if (reply := turn.reply) is None or not (reply.text or reply.tool_calls):
            return None
        return settle(hearing_of(self.host, turn.situation), reply)

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        terms = next_terms(turn.decision, turn.effective, turn.reading, turn.conversation, turn.message)
        review = neutral_review(self.host, turn.situation, turn.plan.facts)
        kept = self._stakes(turn).to_keep(turn.defended is not None, review)
        return Changes(terms=terms, clear_terms=terms is None, conversation=kept)

    def _stakes(self, turn: Turn) -> Stakes:
        return Stakes.of(self.host, turn.situation, turn.conversation.plugins.get(self.name, {}))
