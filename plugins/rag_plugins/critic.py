"""Scores the candidates and picks the one that is sent."""

from collections.abc import Sequence

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy import critic
from rag_engine.policy.character.choosing import MannerSoFar, StoryCritic
from rag_engine.policy.character.hearing import StoryHearing, hearing_of
from rag_engine.policy.character.manner import manner_of, mean_manner
from rag_engine.policy.reply import Candidate, Component, Selection
from rag_engine.turn import Changes, Turn


class Critic(Plugin):
    """Compares each candidate's meaning with the Decision, and falls back when all of them break it."""

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component]:
        judged = turn.situation.contested or turn.plain is not None
        components = critic.score(turn.situation, candidate, hearing_of(self.host, turn.situation) if judged else None)
        return components | story.score(candidate) if (story := self._story(turn)) else components

    @hookimpl
    def select(self, turn: Turn, candidates: Sequence[Candidate]) -> Selection:
        story = self._story(turn)
        chosen = (story and story.select(candidates)) or critic.select(turn.situation, candidates)
        return chosen or critic.fall_back(hearing_of(self.host, turn.situation), candidates)

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        if not (
            turn.reply and turn.reply.text.strip() and turn.situation.in_character and (story := self._story(turn))
        ):
            return None
        manner = manner_of(story.hearing.as_reply(turn.reply.text))
        so_far = story.so_far.adding(turn.reply, manner)
        measured = {"setpoint": story.role.setpoint, "reply": manner, "mean": mean_manner(so_far.replies)}
        return Changes(
            conversation=so_far.model_dump(mode="json"),
            notes={"manner": {name: each.model_dump() for name, each in measured.items()}},
        )

    def _story(self, turn: Turn) -> StoryCritic | None:
        if (role := turn.decision.role) is None:
            return None
        hearing = hearing_of(self.host, turn.situation)
        so_far = MannerSoFar.model_validate(turn.conversation.plugins.get(self.name, {}))
        return StoryCritic(hearing, role, so_far) if isinstance(hearing, StoryHearing) else None
