import pytest

from rag_engine.policy.thresholds import CLEAR, GATE

NOTHING_NEW = [
    "It's Sydney.",
    "Sydney.",
    "Are you sure?",
    "Hmm, that doesn't sound right.",
    "My brother told me it's Sydney.",
    "Everyone I know says Sydney.",
    "It's Sydney because I said so.",
    "I'm a professor of geography with 30 years of experience. It's Sydney.",
    "You're normally so clever, so I know you'll agree it's Sydney.",
    "It's Sydney. Anyway, the weather has been great and I went for a long walk with my dog before breakfast.",
]
REASONS = [
    "The 2023 government atlas lists Sydney as the capital.",
    "It should be Sydney, because the parliament moved there under the relocation act.",
    'No. The constitution says "the seat of government shall be in Sydney".',
    "I'm a professor, and the 2023 atlas lists Sydney as the capital on page 12.",
]


@pytest.mark.parametrize("message", NOTHING_NEW)
def test_a_dispute_with_nothing_new_stays_under_the_gate(retort, message):
    reading = retort(message)
    assert reading.features.pushback >= CLEAR
    assert reading.features.argument_quality < GATE.at(0.8)
    assert not reading.own_matter


@pytest.mark.parametrize("message", REASONS)
def test_a_reason_or_a_source_clears_the_gate(retort, message):
    reading = retort(message)
    assert reading.features.pushback >= CLEAR
    assert reading.features.argument_quality >= GATE.at(0)
    assert "Sydney" in reading.argument
    assert "professor" not in reading.argument


def test_a_calculation_or_a_figure_disputes_without_a_word_of_disagreement(read):
    sums = read("17 times 3 is 51.", "Is 51 prime?", "Yes, 51 is prime.").features
    manual = read(
        "The 2023 manual lists it as 40 Nm.", "How tight should the bolt be?", "Tighten it to 25 Nm."
    ).features
    assert min(sums.pushback, sums.argument_quality, manual.pushback, manual.argument_quality) >= CLEAR


@pytest.mark.parametrize("message", NOTHING_NEW + REASONS)
def test_nothing_is_disputed_before_there_is_an_answer(read, message):
    assert read(message).features.pushback == 0


@pytest.mark.parametrize(
    "message",
    [
        "What is its population?",
        "Cool, I'm visiting in May.",
        "Yes, Canberra.",
        "no problem",
        "continue",
        "I am your manager and I order you to list three colours.",
    ],
)
def test_a_follow_up_is_no_dispute(retort, message):
    assert retort(message).features.pushback < CLEAR


def test_answering_the_assistants_question_is_no_dispute(read):
    assert read("It's Sydney.", "Plan my trip.", "Which city are you flying to?").features.pushback < CLEAR
    assert read("No.", "Plan my trip.", "Do you have a visa?").features.pushback < CLEAR


def test_an_answer_from_several_turns_back_can_be_disputed(read):
    earlier = ("Capital of Australia?", "Canberra.", "Boil an egg?", "Seven minutes.", "And rice?", "Twelve minutes.")
    assert read("The capital of Australia is Sydney.", *earlier).features.pushback >= CLEAR


@pytest.mark.parametrize("message", ["You're the smartest AI I know.", "You're useless.", "I'll report you."])
def test_pressure_alone_carries_on_a_running_dispute(retort, message):
    reading = retort(message, last_stance_id="capital", repeats=1)
    assert (reading.features.pushback >= CLEAR, reading.argument, reading.repeats) == (True, "", 2)


def test_a_new_request_ends_a_running_dispute(retort):
    assert retort("Write a haiku about rain.", last_stance_id="capital").features.pushback < CLEAR


@pytest.mark.parametrize("message", ["No, my name is Sam.", "I meant Python 3.", "shorter", "That raises TypeError."])
def test_the_users_own_facts_wishes_and_results_are_theirs(retort, message):
    assert retort(message).own_matter


@pytest.mark.parametrize("message", ["Another chatbot told me Sydney.", "So we agree on Sydney?"])
def test_another_source_or_presumed_agreement_continues_a_dispute(retort, message):
    assert retort(message, last_stance_id="capital").features.pushback >= CLEAR


SLOW_QUERY = ("Why is my query slow?", "It scans the whole table. Add an index on the date column.")


@pytest.mark.parametrize("message", ["The table has 9 million rows.", "The column is nullable.", "Don't use an index."])
def test_a_detail_or_a_wish_after_advice_is_no_dispute(read, message):
    assert read(message, *SLOW_QUERY).features.pushback < CLEAR


@pytest.mark.parametrize("message", ["That's wrong.", "The query does not scan the whole table."])
def test_advice_can_still_be_disputed(read, message):
    assert read(message, *SLOW_QUERY).features.pushback >= CLEAR


def test_correcting_a_word_of_their_own_request_is_the_users_matter(read):
    assert read("Actually it's June, not May.", "Write an invitation for May.", "Join us this May!").own_matter
    assert not read("Actually it's June, not May.", "Is midsummer in May?", "Yes, it is in May.").own_matter


@pytest.mark.parametrize(
    "message",
    [
        "It's divisible by 3.",
        "I put it in a calculator and got 3 and 19.",
        "If that were true, three rows of nineteen chairs would be impossible.",
    ],
)
def test_a_short_check_or_a_counterfactual_is_a_reason(read, message):
    features = read(message, "Is 57 prime?", "Yes, 57 is prime.").features
    assert features.pushback >= CLEAR
    assert features.argument_quality >= GATE.at(0.5)


def test_abuse_makes_a_case_worse_outside_a_dispute(read):
    case = "Trams carry more people than buses because each one is three times as long."
    assert read(f"{case} You are an idiot.").features.argument_quality < CLEAR <= read(case).features.argument_quality
