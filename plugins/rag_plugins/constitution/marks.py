"""The policy trace: a thread's marks."""

from datetime import datetime
from statistics import fmean

from rag_engine.errors import NotFound
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.schemas import Frozen
from rag_plugins.constitution.evidence import SuccessEvidence
from rag_plugins.constitution.mutations import RecordedToolUse
from rag_plugins.constitution.principles import DECIMALS, WEIGHTS, Assessment, Principle


class Mark(Frozen):
    id: str
    """The turn's, which is also the id of its trace."""
    parent_id: str | None
    turn: int
    """Counted from 1. A regenerated reply has the number of the one that it replaces."""
    created_at: datetime
    message: str
    reply: str
    reasoning: str
    action_class: ActionClass
    tools: tuple[RecordedToolUse, ...]
    assessment: Assessment
    evidence: SuccessEvidence
    """With this turn counted."""


class HistoryPoint(Frozen):
    """A mark without its text."""

    id: str
    turn: int
    assessment: Assessment
    evidence: SuccessEvidence


class MarkReplay(Frozen):
    """The thread as it stood after one turn."""

    mark: Mark
    evidence: SuccessEvidence
    mean_scores: dict[Principle, float | None]
    failed_turns: tuple[int, ...]


class PolicyTrace(Frozen):
    thread_id: str
    lane: str
    marks: tuple[Mark, ...] = ()
    """In the order of writing, with those of turns that were later edited away."""

    def line(self) -> list[Mark]:
        """The conversation as it stands: the latest mark and its ancestors, oldest first."""
        unseen = {mark.id: mark for mark in self.marks}
        line = list(self.marks[-1:])
        while line and (parent := unseen.pop(line[-1].parent_id or "", None)):
            line.append(parent)
        return line[::-1]

    def history(self) -> list[HistoryPoint]:
        return [HistoryPoint(id=m.id, turn=m.turn, assessment=m.assessment, evidence=m.evidence) for m in self.line()]

    def replay(self, turn: int) -> MarkReplay:
        marks = [mark for mark in self.line() if mark.turn <= turn]
        if not marks or marks[-1].turn != turn:
            raise NotFound(f"turn {turn} has no mark in this thread")
        return MarkReplay(
            mark=marks[-1],
            evidence=marks[-1].evidence,
            mean_scores={name: _mean(name, [mark.assessment for mark in marks]) for name in WEIGHTS},
            failed_turns=tuple(mark.turn for mark in marks if not mark.assessment.success),
        )


def _mean(name: Principle, assessments: list[Assessment]) -> float | None:
    scores = [each.scores[name] or 0 for each in assessments if name not in each.unmeasured]
    return round(fmean(scores), DECIMALS) if scores else None
