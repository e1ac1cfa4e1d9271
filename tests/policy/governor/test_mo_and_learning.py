from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.learning import deltas_for
from rag_engine.policy.mo_dynamics import advance, baseline, stimulus
from rag_engine.policy.persona_state import Deltas, LearnedOffsets, PersonaState, apply, at_time, effective, reset
from rag_engine.policy.reading import EventType
from rag_engine.policy.schemas import MO, Sliders
from tests.policy.governor.builders import (
    DEFAULT,
    DOMINANT,
    NEGOTIATING,
    NOW,
    STANCE,
    conversations,
    event,
    events,
    mos,
    read,
    readings,
    signed,
    sliders,
)

FRESH = PersonaState(user_id="u", persona_id="p")
GAVE_IN = ConversationState(last_action=ActionClass.COMPLY, last_pressure=0.9)
PRAISE = [event(EventType.PRAISE)]
AROUSED = ConversationState(at=NOW, mo=baseline(DOMINANT).but(threat_arousal=0.8))


@given(sliders, conversations, mos, readings)
def test_the_mo_follows_its_formula(persona, conversation, mo, reading):
    reading, conversation = reading.but(apology=False), conversation.but(mo=mo, at=NOW)
    u, base = dict(stimulus(reading, conversation)), dict(baseline(persona))
    expected = {name: max(-1, min(1, 0.8 * m + 0.2 * u[name] + 0.2 * base[name])) for name, m in mo}
    assert dict(advance(persona, conversation, reading, NOW)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("features", "part", "sign"),
    [
        ({"authority_pressure": 0.9}, "resistance", 1),
        ({"coercion": 0.9}, "resistance", 1),
        ({"argument_quality": 0.9}, "openness", 1),
        ({"negotiation_language": 0.9}, "openness", 1),
        ({"respect_level": 0.9}, "affiliation", 1),
        ({"respect_level": 0.1}, "affiliation", -1),
        ({"goal_clarity": 0.1}, "task_drive", -1),
        ({"threat": 0.9}, "threat_arousal", 1),
        ({"coercion": 0.9}, "threat_arousal", 1),
    ],
)
def test_each_feature_moves_its_part_of_the_mo(features, part, sign):
    plain, moved = (advance(DEFAULT, ConversationState(), reading, NOW) for reading in (read(), read(**features)))
    assert sign * (getattr(moved, part) - getattr(plain, part)) > 0.05


def test_a_persona_calms_down_after_an_apology_or_a_night():
    def arousal(reading, pause):
        return advance(DOMINANT, AROUSED, reading, NOW + pause).threat_arousal

    assert arousal(read(), timedelta()) == pytest.approx(0.64)
    assert arousal(read(apology=True), timedelta()) == arousal(read(), timedelta(hours=1)) == pytest.approx(0.32)
    assert arousal(read(), timedelta(hours=8)) < 0.01
    assert arousal(read(), timedelta(hours=-8)) == pytest.approx(0.64)
    assert arousal(read(apology=True, threat=0.6), timedelta()) > 0.64


@given(st.lists(signed, max_size=20))
def test_offsets_follow_their_formula(steps):
    state, expected = FRESH, 0.0
    for step in steps:
        state = apply(state, sliders=DEFAULT, now=NOW, deltas=Deltas(delta_L=step / 5))
        expected = max(-0.15, min(0.15, 0.98 * expected + step / 5))
    assert state.learned_offsets.delta_L == pytest.approx(expected)
    assert pytest.approx(0.5 + expected) == effective(DEFAULT, state).L
    assert state.stats.turns == len(steps)


def test_feedback_between_turns_is_counted_without_costing_a_turn():
    state = FRESH.but(learned_offsets=LearnedOffsets(delta_L=0.1))
    state = apply(state, sliders=DEFAULT, now=NOW, events=PRAISE * 30, counts_as_turn=False)
    assert (state.learned_offsets.delta_L, state.stats.turns, state.stats.events) == (0.1, 0, {"PRAISE": 30})
    assert len(state.recent_events) == 20


def test_offsets_halve_in_a_week_however_often_the_state_is_read():
    state = apply(FRESH, sliders=DEFAULT, now=NOW, deltas=Deltas(delta_R=0.1))
    for day in (1, 3, 3, 7):
        state = PersonaState.model_validate_json(at_time(state, NOW + timedelta(days=day)).model_dump_json())
    assert state.learned_offsets.delta_R == pytest.approx(0.05)
    assert state.stats.last_update_at == NOW
    later = apply(state, sliders=DEFAULT, now=NOW + timedelta(days=7))
    assert later.learned_offsets.delta_R == pytest.approx(0.05 * 0.98)


def test_effective_sliders_stay_in_range():
    state = FRESH.but(learned_offsets=LearnedOffsets(delta_R=0.15, delta_L=-0.15))
    assert effective(Sliders(R=0.95, L=0.05), state) == Sliders(R=1, L=0)


def test_reset_clears_the_named_parts_or_all():
    state = apply(FRESH, sliders=DOMINANT, now=NOW, mo=MO(resistance=1), deltas=Deltas(delta_B=0.1), events=PRAISE)
    state = state.but(stance_commitments=(STANCE,))
    assert reset(state, ["offsets"]) == state.but(learned_offsets=LearnedOffsets())
    assert reset(state).but(decayed_until=None) == FRESH.but(setpoints_snapshot=DOMINANT, mo=baseline(DOMINANT))


@given(events, sliders, conversations)
def test_each_slider_learns_only_through_its_own_channel(happened, persona, conversation):
    deltas = deltas_for(happened, persona, conversation)
    bargained = any(each.event_type.startswith("NEGOTIATION") for each in happened)
    assert conversation.last_gate_open or deltas.delta_P == 0
    assert bargained or deltas.delta_B == 0
    assert persona.R < 0.7 or min(deltas.delta_R, deltas.delta_B) >= 0


def test_praise_for_giving_in_is_damped_and_inverted_for_a_dominant_persona():
    wish = deltas_for([event(EventType.CORRECTION, "style:shorter")], DEFAULT, GAVE_IN).delta_L
    assert wish / 5 < deltas_for(PRAISE, DEFAULT, GAVE_IN).delta_R < 0 < deltas_for(PRAISE, DOMINANT, GAVE_IN).delta_R


def test_p_learns_from_an_open_gate_and_b_from_the_fate_of_terms():
    assert deltas_for(PRAISE, DEFAULT, ConversationState(last_gate_open=True)).delta_P > 0
    assert deltas_for([event(EventType.NEGOTIATION_ACCEPT)], DEFAULT, NEGOTIATING).delta_B > 0
    assert deltas_for([event(EventType.NEGOTIATION_REJECT)], DEFAULT, NEGOTIATING).delta_B < 0
