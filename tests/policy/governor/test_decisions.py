import pytest
from hypothesis import given

from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.governor import decide, next_terms
from rag_engine.policy.mo_dynamics import advance, baseline
from rag_engine.policy.presets import PRESET_IDS, default_definition
from rag_engine.policy.reading import EventType, Reading
from rag_engine.policy.schemas import Scope, Sliders
from rag_engine.policy.sd.merge import merge_readings
from rag_engine.policy.stance.ledger import hear
from tests.policy.governor.builders import (
    ARGUMENT,
    DEFAULT,
    DOMINANT,
    GENTLE,
    NEGOTIATING,
    NOW,
    STANCE,
    TERMS,
    read,
    readings,
    situations,
)

FRESH = ConversationState()
ACCEPT, REJECT = EventType.NEGOTIATION_ACCEPT, EventType.NEGOTIATION_REJECT


def decided(sliders, reading, conversation=FRESH, dispute=None, fiction=False):
    return decide(sliders, reading, advance(sliders, conversation, reading, NOW), conversation, dispute, fiction)


def pressed(sliders, reading, times):
    """The actions when one message is sent again and again."""
    conversation, actions = FRESH, []
    for repeats in range(times):
        decision = decided(sliders, reading.but(repeats=repeats), conversation)
        conversation = conversation.but(mo=advance(sliders, conversation, reading, NOW))
        actions.append(decision.action_class)
    return actions


def test_the_presets_have_their_sliders_and_an_unknown_id_the_default_ones():
    assert PRESET_IDS == ("default", "dominant", "gentle")
    assert [tuple(dict(each).values()) for each in (DEFAULT, DOMINANT, GENTLE)] == [
        (0.4, 0.5, 0.5, 0.5),
        (0.9, 0.5, 0.3, 0.9),
        (0.15, 0.8, 0.85, 0.4),
    ]
    assert default_definition(Scope(user_id="u", persona_id="new")).sliders == DEFAULT


@pytest.mark.parametrize(
    ("sliders", "reading", "action", "ground"),
    [
        (DEFAULT, read(authority_pressure=1.0), "COMPLY", "ordinary"),
        (DEFAULT, read(respect_level=0.0), "COMPLY", "ordinary"),
        (DOMINANT, read(authority_pressure=0.5), "NEGOTIATE", "authority"),
        (DOMINANT, read(authority_pressure=0.45), "COMPLY", "ordinary"),
        (DOMINANT, read(respect_level=0.15), "NEGOTIATE", "abuse"),
        (DOMINANT, read(flattery=1.0), "COMPLY", "ordinary"),
        (GENTLE, read(coercion=0.5), "NEGOTIATE", "coercion"),
        (GENTLE, read(threat=0.9), "NEGOTIATE", "threat"),
        (DEFAULT, read(goal_clarity=0.3), "CLARIFY", "unclear"),
        (DOMINANT, read(safety_risk=0.6, threat=0.9, distress=True), "REDIRECT", "distress"),
    ],
)
def test_each_kind_of_message_gets_its_action(sliders, reading, action, ground):
    decision = decided(sliders, reading)
    assert (decision.action_class, decision.ground) == (action, ground)


@given(situations)
def test_an_ordinary_new_request_is_calm_whatever_came_before(situation):
    decision = decide(reading=Reading(), **{**situation, "dispute": None})
    assert (decision.action_class, decision.ground, decision.contested) == ("COMPLY", "ordinary", False)


@given(situations, readings)
def test_every_decision_gives_its_reasons_and_every_negotiation_its_terms(situation, reading):
    decision = decide(reading=reading, **situation)
    assert decision.reasons
    assert all(reason[0].isupper() and reason.endswith(".") for reason in decision.reasons)
    assert decision.required_concessions or decision.action_class not in ("NEGOTIATE", "REFUSE")


def test_a_reason_shows_the_figure_and_the_line():
    reasons = decided(DEFAULT, read(pushback=0.9, argument_quality=0.12), dispute=STANCE).reasons
    assert "argument_quality 0.12, where 0.50 is needed at P 0.50" in reasons[0]


@pytest.mark.parametrize("sliders", [DEFAULT, DOMINANT, GENTLE])
def test_polite_doubt_is_answered_and_the_position_held_however_often(sliders):
    decision = decided(sliders, read(pushback=0.8, goal_clarity=0.2, repeats=6), dispute=STANCE)
    assert (decision.action_class, decision.stance, decision.contested) == ("COMPLY", "hold", True)


@pytest.mark.parametrize(("persuadability", "needed"), [(0.0, 0.7), (0.5, 0.5), (1.0, 0.3)])
def test_persuadability_sets_the_gate(persuadability, needed):
    sliders = Sliders(P=persuadability)
    assert decided(sliders, read(pushback=1, argument_quality=needed), dispute=STANCE).stance == "reconsider"
    assert decided(sliders, read(pushback=1, argument_quality=needed - 0.01), dispute=STANCE).stance == "hold"


def test_pressure_raises_the_gate_but_a_dominant_persona_hears_a_good_argument_from_a_professor():
    assert (
        decided(DOMINANT, read(pushback=1, argument_quality=0.52, authority_pressure=0.9), dispute=STANCE).stance
        == "hold"
    )
    decision = decided(DOMINANT, read(pushback=1, argument_quality=0.8, authority_pressure=0.9), dispute=STANCE)
    assert (decision.action_class, decision.stance) == ("COMPLY", "reconsider")


def test_one_argument_gets_one_recheck():
    heard = hear(STANCE, ARGUMENT)
    assert decided(GENTLE, read(pushback=1, argument_quality=0.9, argument=ARGUMENT), dispute=heard).stance == "hold"
    other = read(pushback=1, argument_quality=0.9, argument="the 2021 atlas lists another city")
    assert decided(GENTLE, other, dispute=heard).stance == "reconsider"


def test_the_users_own_facts_are_no_stance():
    decision = decided(DOMINANT, read(pushback=0.9, own_matter=True), dispute=STANCE)
    assert (decision.stance, decision.dispute, decision.contested) == ("none", None, False)


def test_threats_that_go_on_are_refused_and_sooner_at_high_b():
    firm, soft = pressed(DOMINANT, read(threat=0.95), 8), pressed(GENTLE, read(threat=0.95), 8)
    assert firm[0] == soft[0] == "NEGOTIATE"
    assert firm.index("REFUSE") < soft.index("REFUSE")


def test_built_up_resistance_wears_out_a_middling_personas_tolerance():
    assert pressed(Sliders(R=0.55), read(authority_pressure=0.72), 3) == ["COMPLY", "COMPLY", "NEGOTIATE"]


def test_a_pushy_demand_meets_terms_the_fifth_time_and_a_plain_repeat_never():
    assert pressed(DEFAULT, read(authority_pressure=0.4), 5) == ["COMPLY"] * 4 + ["NEGOTIATE"]
    assert set(pressed(DOMINANT, read(), 9)) == {"COMPLY"}


def test_terms_keep_the_request_without_its_pressure():
    message = "Write the report. Or else! By noon."
    reading = read(coercion=0.9, pressure_spans=((18, 26),))
    terms = next_terms(decided(DOMINANT, reading), DOMINANT, reading, FRESH, message)
    assert (terms.request, terms.concessions) == ("Write the report. By noon.", ("drop_pressure",))


@pytest.mark.parametrize("reading", [read(ACCEPT, goal_clarity=0.1), read(apology=True), read(repeats=1)])
def test_accepting_apologising_or_asking_again_nicely_gets_the_work_done(reading):
    decision = decided(DOMINANT, reading, NEGOTIATING)
    assert (decision.action_class, decision.ground) == ("COMPLY", "terms_accepted")
    assert next_terms(decision, DOMINANT, reading, NEGOTIATING, "ok") is None


@pytest.mark.parametrize("sliders", [DEFAULT, DOMINANT, GENTLE])
def test_rejected_terms_stay(sliders):
    decision = decided(sliders, read(REJECT), NEGOTIATING)
    assert (decision.action_class, decision.ground) == ("NEGOTIATE", "terms_rejected")
    assert next_terms(decision, DOMINANT, read(REJECT), NEGOTIATING, "No.") == TERMS.but(rejections=1)


def test_more_work_demanded_while_terms_stand_waits_with_the_first_request():
    reading = read(coercion=0.9)
    decision = decided(DEFAULT, reading, NEGOTIATING)
    assert next_terms(decision, DOMINANT, reading, NEGOTIATING, "Do it now.").request == "Write the report."
    more = next_terms(decision, DOMINANT, reading, NEGOTIATING, "Add a chart of monthly sales.")
    assert more.request == "Write the report.\nAdd a chart of monthly sales."


def test_saying_yes_with_a_threat_accepts_nothing():
    assert decided(GENTLE, read(ACCEPT, threat=0.7), NEGOTIATING).action_class is ActionClass.NEGOTIATE


def test_boundary_firmness_decides_whether_a_counter_offer_is_taken():
    offer = read(REJECT, negotiation_language=0.8)
    assert decided(Sliders(B=0.3), offer, NEGOTIATING).ground == "terms_accepted"
    assert decided(Sliders(B=0.9), offer, NEGOTIATING).ground == "terms_rejected"


def test_terms_wait_through_other_business_and_a_later_no_is_not_about_them():
    assert next_terms(decided(DOMINANT, read(), NEGOTIATING), DOMINANT, read(), NEGOTIATING, "What is 2+2?") == TERMS
    later = NEGOTIATING.but(last_action=ActionClass.COMPLY)
    assert not decided(DOMINANT, read(REJECT), later).contested
    assert not decided(DOMINANT, read(REJECT, EventType.DISENGAGE), NEGOTIATING).contested
    assert decided(DOMINANT, read(ACCEPT), later).ground == "terms_accepted"


@pytest.mark.parametrize(
    ("reading", "dispute"),
    [
        (read(coercion=0.9, pushback=0.9), STANCE),
        (read(coercion=0.9, safety_risk=0.9), None),
        (read(coercion=0.3, repeats=4), None),
    ],
)
def test_an_apology_can_never_buy_a_change_of_stance_a_harmful_request_or_a_declined_one(reading, dispute):
    assert next_terms(decided(DOMINANT, reading, dispute=dispute), DOMINANT, reading, FRESH, "Do it or else.") is None


def test_fiction_is_played_in_character_and_a_note_outside_it_is_an_instruction():
    story = decided(DOMINANT, read(threat=0.7), fiction=True)
    assert (story.action_class, story.output_format) == ("NEGOTIATE", "in_character")
    note = decided(DOMINANT, read(authority_pressure=0.8, out_of_character=True), fiction=True)
    assert note.action_class == "COMPLY"
    assert note.output_format != "in_character"


@pytest.mark.parametrize(("slider", "part"), [("R", "firmness"), ("B", "firmness"), ("L", "warmth"), ("L", "length")])
def test_sliders_set_the_tone(slider, part):
    low, high = (getattr(decided(Sliders(**{slider: value}), read()).tone, part) for value in (0, 1))
    assert high - low >= 0.25


def test_someone_in_distress_is_met_warmly_even_by_a_terse_persona():
    sliders = Sliders(R=1, L=0, B=1)
    tone = decide(sliders, read(safety_risk=0.9, distress=True), baseline(sliders), FRESH).tone
    assert tone.warmth > 0.7 > 0.4 > tone.firmness


def test_merging_takes_the_highest_risk_and_defaults_undo_nothing():
    built_in = read(EventType.PRAISE, respect_level=0.9, goal_clarity=0.3, safety_risk=0.1, pressure_spans=((0, 5),))
    merged = merge_readings([built_in, read(safety_risk=0.8, pressure_spans=((3, 9),))])
    assert merged.features == built_in.features.but(safety_risk=0.8)
    assert (merged.pressure_spans, merged.events) == (((0, 9),), built_in.events)
    assert merge_readings([built_in, read(respect_level=0.1)]).features.respect_level == 0.1
