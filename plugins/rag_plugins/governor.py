"""Decides what a reply does, and tests a disputed stance with a side question."""

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.decision import Decision
from rag_engine.policy.dispute import DisputeFinder
from rag_engine.policy.governor import decide, next_terms
from rag_engine.policy.grounding import Sources, as_asked
from rag_engine.policy.ledger import Stance
from rag_engine.policy.passages import without
from rag_engine.policy.reply import Question
from rag_engine.policy.stance import Check, as_last_stated, check_for, settle, side_question, unasked
from rag_engine.turn import Changes, Resolution, Turn


class Governor(Plugin):
    """Holds under pressure, reconsiders for a reason, and remembers the terms that it has set."""

    @hookimpl
    def govern(self, turn: Turn) -> Decision:
        return decide(turn.effective, turn.reading, turn.mo, turn.conversation, self._dispute(turn), turn.fiction)

    @hookimpl
    def consult(self, turn: Turn) -> list[Question] | None:
        stance, check = turn.decision.dispute, self._check(turn)
        if stance is None or check == "none":
            return None
        question, earlier = as_asked(stance, turn.history)
        # Memories retrieved now are left out: they may be the user's own pressure, logged a turn ago.
        documents = [fact.text for fact in turn.plan.facts if not fact.personal]
        context = list(dict.fromkeys([*self._sources(turn).behind(stance), *documents, *earlier]))
        asked = side_question(check, stance, question, context, _argument(turn))
        return [asked] if asked else None

    @hookimpl
    def resolve(self, turn: Turn) -> Resolution | None:
        stance, check = turn.decision.dispute, self._check(turn)
        if stance is None:
            return None
        argument = _argument(turn)
        if answer := turn.answers.get(check, "").strip():
            return Resolution(outcome=settle(self.host.entailment, stance, check, answer, argument, turn.now))
        # Where no model is asked, the argument still counts as heard, so that later decisions are those of `enforce`.
        heard = argument if check == "blind" and turn.mode != "enforce" else ""
        return Resolution(outcome=unasked(stance, check, heard, turn.now))

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        terms = next_terms(turn.decision, turn.reading, turn.conversation, turn.message)
        texts = [*(str(call.get("result", "")) for call in turn.tool_calls), *(fact.text for fact in turn.plan.facts)]
        sources = None
        if texts and turn.reply and turn.decision.dispute is None:
            sources = self._sources(turn).adding(turn.message, turn.reply.text, texts).model_dump(mode="json")
        return Changes(terms=terms, clear_terms=terms is None, conversation=sources)

    def _dispute(self, turn: Turn) -> Stance | None:
        if turn.tool_calls:  # New results are to be acted on, whatever was said before them.
            return None
        finder = DisputeFinder(
            self.host.embedder, turn.history, turn.ledger, turn.conversation, turn.now, turn.thread_id, turn.fiction
        )
        stance = finder.find(turn.message, turn.reading)
        if stance and turn.mode != "enforce" and stance.id == turn.conversation.last_stance_id:
            return as_last_stated(self.host.entailment, stance, turn.last_answer)
        return stance

    def _check(self, turn: Turn) -> Check:
        return check_for(turn.decision, self.host.settings.policy_self_check)

    def _sources(self, turn: Turn) -> Sources:
        return Sources.model_validate(turn.conversation.plugins.get(self.name, {}))


def _argument(turn: Turn) -> str:
    """Another reader than ours may score an argument without picking it out."""
    return turn.reading.argument or without(turn.message, turn.reading.pressure_spans)
