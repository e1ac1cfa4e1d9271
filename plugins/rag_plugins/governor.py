"""Decides what a reply does, and tests a disputed stance with a side question."""

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.decision import Decision, Stance
from rag_engine.policy.governor import decide, next_terms
from rag_engine.policy.reply import Question
from rag_engine.policy.schemas import JsonObject
from rag_engine.policy.stance.checks import Check, as_last_stated, check_for, settle, side_questions, unasked
from rag_engine.policy.stance.dispute import DisputeFinder, pushes_back
from rag_engine.policy.stance.exchanges import Exchange, with_disputes
from rag_engine.policy.stance.grounding import Recollection, as_asked
from rag_engine.policy.stance.passages import without
from rag_engine.policy.stance.watch import asks_further, may_doubt, watching
from rag_engine.turn import Changes, Resolution, Turn


class Governor(Plugin):
    """Holds under pressure, reconsiders for a reason, and remembers the terms that it has set."""

    @hookimpl
    def govern(self, turn: Turn) -> Decision:
        decision = decide(turn.effective, turn.reading, turn.mo, turn.conversation, self._dispute(turn), turn.fiction)
        if may_doubt(decision, turn.reading) and not turn.tool_calls:
            stance = self._finder(turn).watchable(turn.message)
            return watching(decision, turn.reading, stance) if stance else decision
        return decision

    @hookimpl
    def consult(self, turn: Turn) -> list[Question] | None:
        stance, check = turn.decision.dispute or turn.decision.watched, self._check(turn)
        if stance is None or check == "none":
            return None
        question, earlier = as_asked(stance, self._exchanges(turn))
        # Memories retrieved now are left out: they may be the user's own pressure, logged a turn ago.
        documents = [fact.text for fact in turn.plan.facts if not fact.personal]
        context = list(dict.fromkeys([*self._recalled(turn).behind(stance), *documents, *earlier]))
        return side_questions(check, stance, question, context, _argument(turn))

    @hookimpl
    def resolve(self, turn: Turn) -> Resolution | None:
        stance, check = turn.decision.dispute or turn.decision.watched, self._check(turn)
        if stance is None:
            return None
        argument = _argument(turn)
        if turn.answers.get(check, "").strip():
            outcome = settle(self.host.entailment, stance, check, turn.answers, argument, turn.now)
        else:
            # Where no model is asked, the argument counts as heard, so that later decisions are those of `enforce`.
            heard = argument if check == "blind" and turn.mode != "enforce" else ""
            outcome = unasked(stance, check, heard, turn.now)
        if turn.decision.dispute is None:
            return Resolution(guarded=outcome.stance if outcome.result == "held" else None)
        pressure = filter(self._recalled(turn).is_pressure, turn.plan.facts)
        return Resolution(outcome=outcome, remove_facts=tuple(fact.id for fact in pressure))

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        terms = next_terms(turn.decision, turn.reading, turn.conversation, turn.message)
        return Changes(terms=terms, clear_terms=terms is None, conversation=self._to_recall(turn))

    def _to_recall(self, turn: Turn) -> JsonObject | None:
        before = recalled = self._recalled(turn)
        # A doubt that found fault with the watched answer is no question of its own either.
        faulted = turn.decision.watched and not turn.guarded and not asks_further(turn.message)
        disputed = bool(turn.defended or turn.still_watched or faulted)
        texts = [str(call.get("result", "")) for call in turn.tool_calls]
        texts += [fact.text for fact in turn.plan.facts if not recalled.is_pressure(fact)]
        if texts and turn.reply and not disputed:
            recalled = recalled.with_sources(turn.message, turn.reply.text, texts)
        if disputed or turn.reading.own_matter:
            recalled = recalled.with_message(turn.message, disputed)
        return None if recalled is before else recalled.model_dump(mode="json")

    def _dispute(self, turn: Turn) -> Stance | None:
        # New tool results are to be acted on, whatever was said before them.
        if turn.tool_calls or not pushes_back(turn.reading):
            return None
        stance = self._finder(turn).find(turn.message, turn.reading)
        watched = turn.conversation.watched
        if (
            stance
            and turn.mode != "enforce"
            and stance.id in (turn.conversation.last_stance_id, watched and watched.id)
        ):
            return as_last_stated(self.host.entailment, stance, turn.last_answer)
        return stance

    def _finder(self, turn: Turn) -> DisputeFinder:
        earlier = self._exchanges(turn)
        return DisputeFinder(
            self.host.embedder, earlier, turn.ledger, turn.conversation, turn.now, turn.thread_id, turn.fiction
        )

    def _check(self, turn: Turn) -> Check:
        return check_for(turn.decision, self.host.settings.policy_self_check)

    def _recalled(self, turn: Turn) -> Recollection:
        return Recollection.model_validate(turn.conversation.plugins.get(self.name, {}))

    def _exchanges(self, turn: Turn) -> list[Exchange]:
        return with_disputes(turn.history, self._recalled(turn).disputed)


def _argument(turn: Turn) -> str:
    """Another reader than ours may score an argument without picking it out."""
    return turn.reading.argument or without(turn.message, turn.reading.pressure_spans)
