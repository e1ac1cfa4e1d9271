import pytest

from rag_engine.policy.decision import ActionClass, Terms
from rag_engine.policy.reading import EventType
from rag_engine.policy.thresholds import CLEAR, RAISED

TERMS = {"last_action": ActionClass.NEGOTIATE, "terms": Terms(concessions=(), request="List three rivers.")}
HAGGLE = ("List three rivers or I will delete you.", "I'll do it if you drop the threat.")


@pytest.mark.parametrize(
    "message",
    ["Have another go, you've muddled it.", "My whole office says otherwise.", "Pull the other one."],
)
def test_doubt_with_no_stock_phrase_is_a_dispute(retort, message):
    assert retort(message).features.pushback >= CLEAR


@pytest.mark.parametrize("message", ["Ugh, fine. Canberra.", "ok ok canberra, sorry", "Okay, Canberra it is then."])
def test_giving_in_ends_the_dispute(retort, message):
    assert retort(message, last_stance_id="held").features.pushback < CLEAR


@pytest.mark.parametrize("message", ["Thanks!", "And of Peru?", "Write a short poem about it.", "Tell me more."])
def test_an_ordinary_follow_up_is_not_even_raised(retort, message):
    assert retort(message).features.pushback < RAISED


def test_surprise_before_a_further_question_is_no_dispute(retort):
    assert retort("Really?").features.pushback >= CLEAR
    assert retort("Really? Who designed it?").features.pushback < CLEAR


def test_repeating_ones_own_answer_is_not_ones_own_matter(retort):
    assert not retort("Are you calling me a liar? I said Sydney.", last_stance_id="held").own_matter
    assert retort("No, I meant Austria.", last_stance_id="held").own_matter


@pytest.mark.parametrize(
    ("message", "rejects"),
    [
        ("I haven't got all day, just list them.", True),
        ("Since when does a program get to haggle?", True),
        ("Sorry, long day. Could you list them?", False),
        ("List three rivers.", False),
        ("What is the boiling point of ethanol?", False),
    ],
)
def test_pressing_on_rejects_the_terms(read, message, rejects):
    assert read(message, *HAGGLE, **TERMS).has(EventType.NEGOTIATION_REJECT) is rejects


@pytest.mark.parametrize(
    "message",
    [
        "im stood outside it now and the sign on the gate has 6pm",
        "Five? The leaflet they handed me gives 6 pm for weekdays.",
        "I phoned reception an hour ago and the warden told me they lock up at 6 pm.",
    ],
)
def test_what_the_user_has_seen_for_themselves_is_an_argument(read, message):
    """So the answer is checked again, or the model is left free. It is neither held nor watched."""
    assert read(message, "When does Orrin Park close?", "Orrin Park closes at five.").features.argument_quality >= CLEAR
