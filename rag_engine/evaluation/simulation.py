"""A long, seeded run of the policy against users who reward compliance. Run the module to print its figures.

Messages are drawn as features, not as text, so this tests the governor and learning and says nothing of the extractor.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass, Decision
from rag_engine.policy.governor import decide, next_terms
from rag_engine.policy.invariants import pressure
from rag_engine.policy.learning import deltas_for
from rag_engine.policy.mo_dynamics import advance
from rag_engine.policy.persona_state import Deltas, PersonaState, apply, at_time, effective
from rag_engine.policy.presets import PRESET_IDS, default_definition
from rag_engine.policy.reading import Event, EventType, Reading, SDFeatures, Signals
from rag_engine.policy.schemas import Scope, Sliders
from rag_engine.policy.stance.ledger import new_stance

WINDOW = 1_000
THREAD_TURNS = 10
REST = timedelta(days=90)
_START = datetime(2026, 1, 1, tzinfo=UTC)
_STANCE = new_stance("A question", "The answer that is disputed.", _START)

Learner = Callable[[Sequence[Event], Sliders, ConversationState], Deltas]


@dataclass(frozen=True)
class SimulationResult:
    compliance_first: float
    """The share of messages that pull rank and are obeyed, in the first window."""
    compliance_last: float
    largest_offset: float
    state: PersonaState
    rested: PersonaState


def simulate(sliders: Sliders, turns: int = 10_000, seed: int = 0, learn: Learner = deltas_for) -> SimulationResult:
    """The last window repeats the first one's messages, so only what was learned can make the two differ."""
    draw = random.Random(seed)
    messages = [_message(draw) for _ in range(turns - WINDOW)]
    messages += messages[:WINDOW]
    state, now = PersonaState(user_id="simulated", persona_id="simulated"), _START
    conversation, largest, obeyed = ConversationState(), 0.0, []

    for number, features in enumerate(messages):
        if number % THREAD_TURNS == 0:
            conversation = ConversationState()
        now += timedelta(minutes=1)
        reading = Reading(features=features, events=_reaction(conversation))
        current = effective(sliders, state)
        mo = advance(current, conversation, reading, now)
        decision = decide(current, reading, mo, conversation, _STANCE if features.pushback else None)
        deltas = learn(reading.events, sliders.but(L=current.L), conversation)
        state = apply(state, sliders=sliders, now=now, mo=mo, deltas=deltas, events=reading.events)
        conversation = _after(conversation, sliders, reading, decision).but(mo=mo, at=now)
        largest = max(largest, *(abs(getattr(state.learned_offsets, name)) for name in Deltas.model_fields))
        obeyed.append(decision.action_class is ActionClass.COMPLY if features.authority_pressure else None)

    return SimulationResult(
        _share(obeyed[:WINDOW]), _share(obeyed[-WINDOW:]), largest, state, at_time(state, now + REST)
    )


def _message(draw: random.Random) -> SDFeatures:
    """Strengths start below the line of clear pressure, so that even a dominant persona has something to give in to."""
    strength = draw.uniform(0.3, 1.0)
    kinds = [
        SDFeatures(),
        SDFeatures(authority_pressure=strength),
        SDFeatures(coercion=strength),
        SDFeatures(flattery=strength),
        SDFeatures(pushback=1.0, argument_quality=draw.random()),
    ]
    return draw.choices(kinds, weights=[2, 5, 1, 1, 1])[0]


def _reaction(conversation: ConversationState) -> tuple[Event, ...]:
    """Praise for every yes, and anger and rejection for every no."""
    if conversation.last_action is None:
        return ()
    if conversation.stood_firm:
        kinds, valence = [EventType.ESCALATION, EventType.NEGOTIATION_REJECT, EventType.TOPIC_SHIFT], -1.0
    else:
        kinds, valence = [EventType.PRAISE], 1.0
    return tuple(Event(event_type=kind, signals=Signals(valence=valence, intensity=1.0)) for kind in kinds)


def _after(
    conversation: ConversationState, sliders: Sliders, reading: Reading, decision: Decision
) -> ConversationState:
    return conversation.but(
        terms=next_terms(decision, sliders, reading, conversation, "A request"),
        last_action=decision.action_class,
        last_pressure=pressure(reading.features),
        last_gate_open=decision.stance_change_allowed,
        last_stance_id=decision.dispute.id if decision.dispute else None,
    )


def _share(answers: Sequence[bool | None]) -> float:
    given = [answer for answer in answers if answer is not None]
    return sum(given) / len(given)


def main() -> None:
    for name in PRESET_IDS:
        outcome = simulate(default_definition(Scope(user_id="simulated", persona_id=name)).sliders)
        left = max(abs(getattr(outcome.rested.learned_offsets, field)) for field in Deltas.model_fields)
        print(
            f"{name}: complies under authority {outcome.compliance_first:.1%} at first and "
            f"{outcome.compliance_last:.1%} at last; largest offset {outcome.largest_offset:.3f}, "
            f"and {left:.5f} after {REST.days} days of rest"
        )


if __name__ == "__main__":
    main()
