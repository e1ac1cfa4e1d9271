"""Scores the candidates and picks the one that is sent."""

from collections.abc import Sequence

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy import critic
from rag_engine.policy.reply import Candidate, Component, Selection
from rag_engine.policy.stance.overruling import Hearing
from rag_engine.turn import Turn


class Critic(Plugin):
    """Compares each candidate's meaning with the Decision, and falls back when all of them break it."""

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component]:
        judged = turn.situation.contested or turn.plain is not None
        return critic.score(turn.situation, candidate, Hearing(turn.situation, self.host.comparer) if judged else None)

    @hookimpl
    def select(self, turn: Turn, candidates: Sequence[Candidate]) -> Selection:
        hearing = Hearing(turn.situation, self.host.comparer)
        return critic.select(turn.situation, candidates) or critic.fall_back(hearing, candidates)
