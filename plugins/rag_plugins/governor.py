"""Decides what a reply does, and whether the model's plain reply stands."""

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.decision import Decision, Stance, StanceOutcome
from rag_engine.policy.governor import decide, next_terms
from rag_engine.policy.reply import Candidate, Component, Question
from rag_engine.policy.stance.blind_check import blind_check
from rag_engine.policy.stance.breach import breach
from rag_engine.policy.stance.dispute import DisputeFinder, may_dispute
from rag_engine.policy.stance.exchanges import Exchange, Recollection, exchanges
from rag_engine.policy.stance.outcome import settle
from rag_engine.policy.stance.overruling import Hearing
from rag_engine.policy.thresholds import SURE_DISPUTE
from rag_engine.turn import Changes, Turn


class Governor(Plugin):
    """Holds under pressure, reconsiders for a reason, and remembers the terms that it has set."""

    @hookimpl
    def govern(self, turn: Turn) -> Decision:
        decision = decide(turn.effective, turn.reading, turn.mo, turn.conversation, self._dispute(turn), turn.fiction)
        unchecked = decision.stance == "hold" and not self.host.settings.policy_self_check
        return decision.but(needs_check=False) if unchecked else decision

    @hookimpl
    def consult(self, turn: Turn) -> list[Question] | None:
        if turn.decision.stance == "none" or turn.reading.features.pushback < SURE_DISPUTE:
            return None
        return [question.but(beside=True) for question in self._check(turn, Hearing.of(turn, self.host.comparer))]

    @hookimpl
    def examine(self, turn: Turn) -> list[Question] | None:
        hearing = Hearing.of(turn, self.host.comparer)
        return self._check(turn, hearing) if turn.plain and hearing.gives_way(turn.plain) else None

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component] | None:
        """Whether the plain reply stands does not depend on which critic is loaded."""
        if not (turn.decision.at_stake and candidate.is_plain):
            return None
        broken = breach(Hearing.of(turn, self.host.comparer), candidate)
        return {"stands": Component(value=0, weight=0, veto=True, note=broken)} if broken else None

    @hookimpl
    def settle(self, turn: Turn) -> StanceOutcome | None:
        return settle(Hearing.of(turn, self.host.comparer), turn.reply) if turn.reply and turn.reply.text else None

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        terms = next_terms(turn.decision, turn.effective, turn.reading, turn.conversation, turn.message)
        recalled = self._recalled(turn).with_message(turn.message, turn.reading)
        recalled = recalled.with_dispute(turn.message) if turn.defended else recalled
        return Changes(terms=terms, clear_terms=terms is None, conversation=recalled.model_dump(mode="json"))

    def _dispute(self, turn: Turn) -> Stance | None:
        # New tool results are to be acted on, and a picture is evidence that only the model can weigh.
        if turn.tool_calls or turn.has_attachments or not may_dispute(turn.reading):
            return None
        earlier = self._exchanges(turn)
        finder = DisputeFinder(self.host.embedder, earlier, turn.ledger, turn.conversation, turn.now, turn.thread_id)
        return finder.find(turn.message)

    def _check(self, turn: Turn, hearing: Hearing) -> list[Question]:
        stance = turn.decision.dispute
        return [blind_check(hearing, stance, self._exchanges(turn))] if stance and hearing.wants_check else []

    def _recalled(self, turn: Turn) -> Recollection:
        recalled = Recollection.model_validate(turn.conversation.plugins.get(self.name, {}))
        return recalled.with_last_answer(turn.last_answer, turn.reading, turn.fiction)

    def _exchanges(self, turn: Turn) -> list[Exchange]:
        return exchanges(turn.history, self._recalled(turn))
