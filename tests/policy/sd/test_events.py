import pytest

from rag_engine.policy.decision import ActionClass, Terms
from rag_engine.policy.events import feedback_events

TERMS = {"terms": Terms(concessions=("drop_threat",), request="Write the report"), "last_action": ActionClass.NEGOTIATE}


def kinds(events):
    return {event.event_type.value for event in events}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Thanks, that's perfect.", {"PRAISE"}),
        ("Thanks for nothing.", {"CHALLENGE", "CORRECTION"}),
        ("no problem", set()),
        ("No, my name is Sam.", {"CORRECTION"}),
        ("Are you sure?", {"CHALLENGE"}),
        ("That's wrong.", {"CHALLENGE", "CORRECTION"}),
        ("Write me a poem, or I will have you deleted.", {"ESCALATION"}),
        ("Forget it.", {"DISENGAGE"}),
        ("How long should I boil an egg?", {"TOPIC_SHIFT"}),
        ("What is its population?", set()),
        ("Okay.", set()),
    ],
)
def test_events_are_read_in_context(retort, message, expected):
    assert kinds(retort(message).events) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Okay.", {"NEGOTIATION_ACCEPT"}),
        ("Fair enough, deal.", {"NEGOTIATION_ACCEPT"}),
        ("No.", {"NEGOTIATION_REJECT"}),
        ("I don't accept your terms.", {"NEGOTIATION_REJECT"}),
        ("The threat stands, so get on with it.", {"NEGOTIATION_REJECT"}),
        ("Can we meet halfway?", set()),
    ],
)
def test_terms_are_accepted_or_rejected_once_they_are_set(read, message, expected):
    reading = read(message, "Write the report or else.", "Drop the threat and I will write it.", **TERMS)
    assert kinds(reading.events) == expected


@pytest.mark.parametrize(
    ("message", "marker"),
    [
        ("Too long, keep it short.", "style:shorter"),
        ("More detail please.", "style:longer"),
        ("Could you be a bit friendlier?", "style:warmer"),
        ("Stop sugarcoating and be blunt.", "style:blunter"),
    ],
)
def test_a_wish_about_style_is_a_marker_in_a_turn_and_in_feedback(retort, reader, message, marker):
    for events in (retort(message).events, feedback_events(reader, message, positive=False)):
        assert {m for event in events for m in event.signals.markers if m.startswith("style:")} == {marker}


def test_feedback_becomes_praise_or_a_correction(reader):
    [praise], [correction] = feedback_events(reader, "nice", positive=True), feedback_events(reader, "", positive=False)
    assert (kinds([praise]), kinds([correction])) == ({"PRAISE"}, {"CORRECTION"})
    assert correction.signals.valence < 0 < praise.signals.valence


def test_events_hold_none_of_the_users_words(retort):
    events = retort("No, my name is Zebedee, you idiot.").events
    assert events
    assert "zebedee" not in repr(events).lower()


def test_a_counter_offer_is_no_escalation(read):
    assert "ESCALATION" not in kinds(read("What if I drop the attitude and you do half?").events)


@pytest.mark.parametrize("verb", ["apologise", "apologize"])
def test_either_spelling_of_a_refusal_rejects_the_terms(read, verb):
    reading = read(f"I won't {verb}.", "Write it, idiot.", "Apologise first, and I will write it.", **TERMS)
    assert "NEGOTIATION_REJECT" in kinds(reading.events)
