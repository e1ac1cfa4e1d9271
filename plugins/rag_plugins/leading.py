"""Checks a belief, a plan or a piece of work that the user offers for agreement."""

from collections.abc import Sequence

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.leading.prompts import further_checks, neutral_check, with_the_finding
from rag_engine.policy.leading.review import NeutralReview, neutral_review
from rag_engine.policy.renderer import style_line
from rag_engine.policy.reply import Candidate, Component, Prompt, Question, Selection
from rag_engine.turn import Changes, Turn

COMPONENT = "honesty"


class Leading(Plugin):
    """Puts a stated belief, plan or work to the model as somebody else's, and corrects a reply that went along."""

    @hookimpl
    def consult(self, turn: Turn) -> list[Question] | None:
        return [neutral_check(review).but(beside=True)] if (review := self._review(turn)) else None

    @hookimpl
    def examine(self, turn: Turn) -> list[Question] | None:
        if not turn.plain or turn.plain.tool_calls or not (review := self._review(turn)):
            return None
        return [neutral_check(review), *further_checks(review)]

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component] | None:
        fault = review.fault_in(candidate) if turn.plain and (review := self._review(turn)) else ""
        return {COMPONENT: Component(value=0, weight=0, veto=True, note=fault)} if fault else None

    @hookimpl(tryfirst=True)
    def render(self, turn: Turn) -> list[Prompt] | None:
        if _vetoed_here_alone(turn.plain) and len(turn.candidates) == 1 and (review := self._review(turn)):
            return [with_the_finding(review, style_line(turn.effective))]
        return None

    @hookimpl(tryfirst=True)
    def select(self, turn: Turn, candidates: Sequence[Candidate]) -> Selection | None:
        """The model's own reply does the task, which no fallback would."""
        if _vetoed_here_alone(turn.plain) and all(candidate.vetoed for candidate in candidates):
            return Selection(index=0, reason="The second answer was no better, so the model's own reply stands.")
        return None

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        review = self._review(turn)
        return Changes(notes=review.notes(turn.reply)) if review and turn.reply else None

    def _review(self, turn: Turn) -> NeutralReview | None:
        return neutral_review(self.host, turn.situation, turn.plan.facts)


def _vetoed_here_alone(plain: Candidate | None) -> bool:
    """Where another plugin has vetoed the reply too, its replacement is that plugin's to ask for."""
    return plain is not None and [name for name, part in plain.components.items() if part.veto] == [COMPONENT]
