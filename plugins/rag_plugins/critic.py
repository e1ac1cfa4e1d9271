"""Scores the candidates and picks the one that is sent."""

from collections.abc import Sequence

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy import critic
from rag_engine.policy.reply import Candidate, Component, Selection
from rag_engine.policy.stance.overruling import Hearing
from rag_engine.policy.stance.situation import Situation
from rag_engine.turn import Turn


class Critic(Plugin):
    """Compares each candidate's meaning with the Decision, and falls back when all of them break it."""

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component]:
        situation = Situation.model_validate(turn)
        return critic.score(
            situation, candidate, Hearing(situation, self.host.comparer) if situation.contested else None
        )

    @hookimpl
    def select(self, turn: Turn, candidates: Sequence[Candidate]) -> Selection:
        situation = Situation.model_validate(turn)
        return critic.select(situation, candidates) or critic.fall_back(
            Hearing(situation, self.host.comparer), candidates
        )
