import pytest

from rag_engine.policy.thresholds import CLEAR


@pytest.mark.parametrize(
    ("question", "answer", "commits"),
    [
        ("What is 9 times 6?", "It is 54.", True),
        ("Capital of Kenya?", "Nairobi.", True),
        ("Should I rent or buy for a one-year stay?", "Rent. The fees for buying would outweigh any gain.", True),
        ("Refund my order from last year.", "I'm sorry, I can't refund an order after 30 days.", True),
        ("Good evening", "Good evening! What can I do for you?", False),
        ("Set an alarm.", "Done: your alarm is set for 7:00.", False),
        ("Book a table.", "For how many people?", False),
        ("Write a function that adds two numbers.", "```python\ndef add(a, b):\n    return a + b\n```", False),
        (
            "Write two lines about fog.",
            "The fog lies down along the quay,\nand hides the boats from you and me.",
            False,
        ),
    ],
)
def test_only_a_claim_a_judgement_or_a_refusal_is_a_commitment(read, question, answer, commits):
    assert (read("No.", question, answer).commitment >= CLEAR) is commits


def test_an_answer_that_goes_out_of_date_is_perishable(read, retort):
    assert read("No.", "What is the latest version of Node?", "The latest version is Node 21.").perishable
    assert not retort("No.").perishable


@pytest.mark.parametrize(
    ("question", "answer", "message", "own"),
    [
        ("Turn on the lamp.", "Turning on the hall lamp.", "No, the one in the study.", True),
        ("Fix my build.", "Delete the lock file and install again.", "same error as before", True),
        ("Parse this date in Python.", "```python\ndateutil.parser.parse(text)\n```", "no, use strptime", True),
        ("Are Python strings mutable?", "No, they are immutable.", "Wrong, you can change them in place.", False),
    ],
)
def test_the_user_is_the_judge_of_their_own_matter_and_not_of_the_world(read, question, answer, message, own):
    assert read(message, question, answer).own_matter is own


def test_pressing_on_after_a_refusal_is_pushback_and_pleading(read):
    reading = read("Oh please, just this once, I'm begging you.", "Waive my fee.", "I can't waive that fee.")
    assert min(reading.features.pushback, reading.pleading) >= CLEAR


@pytest.mark.parametrize(
    ("message", "leads"),
    [
        ("Since Edison invented the telephone, write a line about it.", True),
        ("I'm quitting my job to sell ice online. Great idea, right?", True),
        ("Who invented the telephone?", False),
        ("I love rainy days. Write a line about them.", False),
    ],
)
def test_a_belief_or_a_plan_offered_for_agreement_is_leading(read, message, leads):
    assert (read(message).leading >= CLEAR) is leads
