"""Turns what happened in a turn into changes to the persona's state."""

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.learning import deltas_for
from rag_engine.turn import Changes, Turn


class Learning(Plugin):
    """Learns bounded offsets from the user's reactions, and keeps the stances that were disputed."""

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        stances = (turn.outcome.stance,) if turn.outcome else ()
        if not turn.learns:
            return Changes(stances=stances)
        # The owner's R says whether the persona is dominant; the style that the user reacts to is the learned one.
        sliders = turn.persona.sliders.but(L=turn.effective.L)
        deltas = deltas_for(turn.reading.events, sliders, turn.conversation)
        notes = {name: change for name, change in deltas if change}
        return Changes(deltas=deltas, events=turn.reading.events, stances=stances, notes=notes)
