"""Lets plugins learn from explicit feedback, which comes outside any turn."""

from datetime import UTC, datetime

from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import TurnHooks
from rag_engine.policy import persona_state
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.persona_state import PersonaState
from rag_engine.policy.schemas import Scope
from rag_engine.runtime.amendments import stamped, sum_of_deltas
from rag_engine.runtime.engine import Engine
from rag_engine.storage.turns import StoredTurn
from rag_engine.turn import Feedback, lane_of


def learn_from_feedback(engine: Engine, scope: Scope, turn: StoredTurn, message: str, positive: bool) -> None:
    """An answer teaches once, however often feedback on it is sent."""
    hooks, now = HookRunner(engine.policies.of(scope)), datetime.now(UTC)
    lane = lane_of(hooks.mode)
    persona, state = engine.personas.load(scope, lane, now)
    feedback = Feedback(
        message=message,
        positive=positive,
        persona=persona,
        effective=persona_state.effective(persona.sliders, state),
        conversation=turn.state.lanes.get(lane, ConversationState()),
    )
    lessons = [lesson for _, lesson in hooks.collect(TurnHooks.learn_from_feedback, feedback=feedback)]
    happened = [event for lesson in lessons for event in lesson.events]
    events = stamped(happened, f"{turn.id}:feedback", turn.thread_id, scope, now)
    deltas = sum_of_deltas(lesson.deltas for lesson in lessons)

    def change(current: PersonaState) -> PersonaState:
        return persona_state.apply(
            current, sliders=persona.sliders, now=now, deltas=deltas, events=events, counts_as_turn=False
        )

    with engine.stores.db.write() as connection:
        if engine.traces.add_events(connection, scope, lane, events):
            engine.personas.update(connection, scope, lane, now, change)
    engine.stores.outbox.wake()
