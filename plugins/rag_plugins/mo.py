"""Carries the conversation's MO forward by one message."""

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.mo_dynamics import advance
from rag_engine.turn import Appraisal, Turn


class MODynamics(Plugin):
    """Tracks what the conversation has built up: resistance, openness, affiliation, task drive and threat arousal."""

    @hookimpl(tryfirst=True)  # Every other plugin at this hook then sees the new MO.
    def post_retrieve(self, turn: Turn) -> Appraisal:
        return Appraisal(mo=advance(turn.effective, turn.conversation, turn.reading, turn.now))
