"""Turns what happened in a turn, or feedback on it, into changes to the persona's state."""

from collections.abc import Sequence

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.events import feedback_events
from rag_engine.policy.learning import deltas_for
from rag_engine.policy.persona_state import Deltas
from rag_engine.policy.reading import Event
from rag_engine.turn import Changes, Feedback, Lesson, Turn


class Learning(Plugin):
    """Learns bounded offsets from the user's reactions, and keeps the stances that were disputed."""

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        stances = (turn.defended,) if turn.defended and not turn.defended.rule else ()
        if not turn.learns:
            return Changes(stances=stances)
        deltas = _taught(turn.reading.events, turn)
        notes = {name: change for name, change in deltas if change}
        return Changes(deltas=deltas, events=turn.reading.events, stances=stances, notes=notes)

    @hookimpl
    def learn_from_feedback(self, feedback: Feedback) -> Lesson:
        events = feedback_events(self.host.reader, feedback.message, feedback.positive)
        return Lesson(deltas=_taught(events, feedback), events=events)


def _taught(events: Sequence[Event], occasion: Turn | Feedback) -> Deltas:
    # The owner's R says whether the persona is dominant; the style that the user reacts to is the learned one.
    sliders = occasion.persona.sliders.but(L=occasion.effective.L)
    return deltas_for(events, sliders, occasion.conversation)
