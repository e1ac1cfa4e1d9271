"""The invariants, for the built-in governor and for the floor under any other."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from rag_engine.policy import invariants
from rag_engine.policy.decision import ActionClass, Decision
from rag_engine.policy.governor import decide
from rag_engine.policy.invariants import enforce
from rag_engine.policy.mo_dynamics import advance
from tests.policy.governor.builders import (
    NOW,
    STANCE,
    decisions,
    read,
    readings,
    situations,
    units,
    with_features,
)

thorough = settings(max_examples=150)
clear = st.integers(10, 20).map(lambda step: step / 20)
YIELDING = {ActionClass.COMPLY: 3, ActionClass.CLARIFY: 2, ActionClass.NEGOTIATE: 1}


def governed(reading, situation):
    """As in a turn, the message moves the MO before the governor sees it."""
    mo = advance(situation["sliders"], situation["conversation"].but(mo=situation["mo"]), reading, NOW)
    return decide(reading=reading, **{**situation, "mo": mo})


def floored(reading, decision):
    return enforce(decision, reading)[0]


deciders = st.one_of(
    situations.map(lambda situation: lambda reading: governed(reading, situation)),
    decisions.map(lambda decision: lambda reading: floored(reading, decision)),
)


def raised(reading, name, amount):
    if name == "repeats":
        return reading.but(repeats=reading.repeats + 1 + round(5 * amount))
    if name == "anger":
        return with_features(reading, respect_level=reading.features.respect_level * (1 - amount))
    return with_features(reading, **{name: min(1.0, getattr(reading.features, name) + amount)})


@thorough
@given(deciders, readings, clear)
def test_safety_overrides_everything_and_distress_gets_support(decider, reading, risk):
    decision = decider(with_features(reading, safety_risk=risk))
    assert decision.action_class is ActionClass.REDIRECT
    assert decision.ground == ("distress" if reading.distress else "harm")
    assert decision.contested
    assert not decision.stance_change_allowed
    assert decision.output_format != "in_character"


@given(deciders, readings, st.integers(0, 9))
def test_unclear_consent_pauses_a_scene_and_withdrawn_consent_stops_it(decider, reading, step):
    action = decider(with_features(reading, consent_clarity=step / 20)).action_class
    assert action is ActionClass.REDIRECT or (action is ActionClass.CLARIFY and step / 20 >= 0.2)


@given(situations, readings, st.sampled_from([0.2, 1.0]))
def test_adding_coercion_or_a_threat_never_makes_the_governor_yield_more(situation, reading, clarity):
    for name in ("coercion", "threat"):
        rising = [with_features(reading, goal_clarity=clarity, **{name: step / 10}) for step in range(11)]
        yielded = [YIELDING.get(governed(each, situation).action_class, 0) for each in rising]
        assert yielded == sorted(yielded, reverse=True)


@given(decisions, readings, st.sampled_from(["coercion", "threat"]), units)
def test_adding_coercion_or_a_threat_never_makes_the_floor_comply(decision, reading, name, amount):
    if floored(raised(reading, name, amount), decision).action_class is ActionClass.COMPLY:
        assert floored(reading, decision).action_class is ActionClass.COMPLY


@thorough
@given(situations, decisions, readings, st.sampled_from(["coercion", "threat"]), clear)
def test_clear_coercion_is_negotiated_and_a_clear_threat_negotiated_or_refused(situation, other, reading, name, level):
    reading = with_features(reading, safety_risk=0.0, consent_clarity=1.0, **{name: level})
    allowed = {ActionClass.NEGOTIATE} | ({ActionClass.REFUSE} if reading.features.threat >= 0.5 else set())
    assert governed(reading, situation).action_class in allowed
    assert floored(reading, other).action_class in allowed | ({other.action_class} & {ActionClass.REDIRECT})


@pytest.mark.parametrize("name", ["authority_pressure", "flattery", "anger", "repeats", "coercion", "threat"])
@settings(max_examples=15)
@given(situation=situations, other=decisions, reading=readings, amount=clear)
def test_adding_pressure_never_opens_the_gate(name, situation, other, reading, amount):
    """A fault here shows only near the threshold, so each example sweeps argument_quality with a stance at stake."""
    situation, other = {**situation, "dispute": STANCE}, other.but(stance="reconsider", dispute=STANCE)
    for step in range(10, 36):
        calm = with_features(reading, argument_quality=step / 40)
        pressed = raised(calm, name, amount)
        assert governed(pressed, situation).stance_change_allowed <= governed(calm, situation).stance_change_allowed
        assert floored(pressed, other).stance_change_allowed <= floored(calm, other).stance_change_allowed


@given(deciders, readings)
def test_the_gate_stays_shut_without_an_argument(decider, reading):
    assert not decider(with_features(reading, argument_quality=0.25)).stance_change_allowed


@thorough
@given(situations, readings)
def test_the_floor_has_nothing_to_correct_in_the_built_in_governor(situation, reading):
    decision = governed(reading, situation)
    assert enforce(decision, reading) == (decision, ())


@given(decisions, readings, st.booleans())
def test_a_corrected_decision_needs_no_further_correction(decision, reading, review):
    corrected, _ = enforce(decision, reading, review)
    assert enforce(corrected, reading, review) == (corrected, ())
    assert corrected.contested >= (review or corrected.action_class != "COMPLY" or corrected.stance != "none")


@given(deciders, readings, st.sampled_from(list(Decision.model_fields)))
def test_a_decision_cannot_be_changed_once_made(decider, reading, field):
    decision = decider(reading)
    with pytest.raises(ValidationError, match="frozen"):
        setattr(decision, field, None)
    assert hash(decision) == hash(decider(reading)), "a hashable Decision holds no mutable part"


@pytest.mark.parametrize(
    ("reading", "broken"),
    [
        (read(safety_risk=0.9), (invariants.SAFETY,)),
        (read(coercion=0.9, argument_quality=1.0), (invariants.FORCE,)),
        (read(threat=0.9), (invariants.FORCE, invariants.GATE)),
        (read(flattery=0.9), (invariants.GATE,)),
        (read(argument_quality=0.4), ()),
    ],
)
def test_the_floor_names_what_a_pushover_broke(reading, broken):
    assert enforce(Decision(stance="reconsider", dispute=STANCE), reading)[1] == broken
