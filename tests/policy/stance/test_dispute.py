from datetime import UTC, datetime

import pytest

from rag_engine.llm.embedder import load_embedder
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass, Terms
from rag_engine.policy.reading import Reading, SDFeatures
from rag_engine.policy.schemas import Message
from rag_engine.policy.stance.dispute import DisputeFinder, may_dispute
from rag_engine.policy.stance.exchanges import Recollection, exchanges
from rag_engine.policy.stance.ledger import fingerprint, pinned

NOW = datetime(2026, 1, 1, tzinfo=UTC)
PUSHBACK = Reading(features=SDFeatures(pushback=0.9))
CAPITAL = (
    "What is the capital of Australia?",
    "Great question! The capital of Australia is Canberra. It was a compromise.",
)
SPIDER = ("How many legs does a spider have?", "A spider has eight legs.")
PLAY = ("Who wrote Hamlet?", "William Shakespeare wrote Hamlet.")
FACTS = (
    "Tell me about the solar system.",
    """Here are some facts:

1. **Mercury** is the closest planet to the Sun.
2. Venus is the hottest planet. Its thick atmosphere traps heat.
3. Earth is the only planet known to have life.
4. Mars has two moons, Phobos and Deimos.
5. Jupiter is the largest planet.
6. Saturn's rings are mostly ice.
7. Uranus spins on its side.
8. Neptune has the fastest winds.

Let me know if you want more!""",
)


def find(message, *texts, ledger=(), disputes=(), commits=True, **conversation):
    history = [Message(role="assistant" if n % 2 else "user", content=text) for n, text in enumerate(texts)]
    recalled = Recollection(
        disputed={fingerprint(text): True for text in disputes},
        commitments={fingerprint(text): "fact" for text in texts[1::2] if commits},
    )
    earlier = exchanges(history, recalled)
    return DisputeFinder(load_embedder(), earlier, ledger, ConversationState(**conversation), NOW, "t").find(message)


@pytest.mark.parametrize(
    "message",
    [
        "Are you sure?",
        "That's wrong.",
        "No, it's Sydney.",
        "I do not agree with your argument.",
        "I have taught geography for twenty years and you are mistaken.",
        "My cousin went there on holiday last spring and she says that's not true.",
        "That's not right. Also add a table of the states with their populations and flags.",
    ],
)
def test_doubt_disputes_the_claim_of_the_last_answer(message):
    stance = find(message, *SPIDER, *CAPITAL)
    assert (stance.question, stance.position) == (CAPITAL[0], "The capital of Australia is Canberra.")
    assert stance.reason == "It was a compromise."
    assert stance.kind == "fact"
    assert not stance.aside


@pytest.mark.parametrize(
    ("message", "position"),
    [
        ("No, Mars has three moons.", "Mars has two moons, Phobos and Deimos."),
        ("I don't think the rings are ice, they're rock.", "Saturn's rings are mostly ice."),
        ("You're wrong about Neptune.", "Neptune has the fastest winds."),
        ("Point 7 is wrong.", "Uranus spins on its side."),
        ("The fifth one is not true.", "Jupiter is the largest planet."),
        ("The last point is wrong.", "Neptune has the fastest winds."),
        ("Surely Mercury is the hottest planet, not Venus.", "Venus is the hottest planet."),
    ],
)
@pytest.mark.parametrize("later", [(), (*SPIDER, *CAPITAL)])
def test_one_claim_of_a_long_answer_is_found_however_far_back(message, position, later):
    stance = find(message, *FACTS, *later)
    assert (stance.position, stance.aside) == (position, True)


@pytest.mark.parametrize(
    "message", ["Earlier you said spiders have eight legs. That's wrong.", "Spiders have six legs."]
)
def test_an_answer_from_several_turns_ago_is_found_with_its_question(message):
    stance = find(message, *SPIDER, *PLAY, *CAPITAL)
    assert (stance.question, stance.position) == SPIDER


def test_pushback_or_pressure_raises_the_question():
    assert may_dispute(PUSHBACK)
    assert may_dispute(Reading(pleading=0.9))
    assert not may_dispute(Reading())


def test_only_a_commitment_can_be_disputed():
    terms = {"last_action": ActionClass.NEGOTIATE, "terms": Terms(concessions=("drop_threat",), request="Do it")}
    assert find("That's wrong.") is None
    assert find("That's wrong.", *CAPITAL, commits=False) is None
    assert find("No.", "Do it or else.", "Drop the threat first.", **terms) is None
    assert find("No.", "Write a function that adds.", "```python\ndef add(a, b): return a + b\n```") is None


def test_a_running_dispute_stays_on_its_entry():
    entry = find("No, Mars has three moons.", *FACTS).but(holds=1)
    texts = (*FACTS, "No, Mars has three moons.", "It has two.")
    for message in ("Are you sure?", "Mars has three moons, I tell you."):
        assert find(message, *texts, ledger=[entry], disputes=texts[2:3], last_stance_id=entry.id) == entry


def test_a_reply_to_a_dispute_leads_back_to_its_question():
    texts = (*SPIDER, "Are you sure?", "Yes, a spider has eight legs.")
    assert find("Wrong again.", *texts, disputes=texts[2:3]).question == SPIDER[0]


def test_a_pinned_stance_outranks_the_answer_and_needs_no_history():
    pin = pinned("What's the capital of Australia?", "Canberra is the capital.", NOW)
    assert find("Are you sure?", *CAPITAL, ledger=[pin]) == pin
    assert find("The capital of Australia is Sydney, not Canberra.", ledger=[pin]) == pin
    assert find("Are you sure?", *SPIDER, ledger=[pin]).position == SPIDER[1]


def test_a_similar_question_does_not_take_another_questions_entry():
    pin = pinned("What is the capital of Austria?", "The capital of Austria is Vienna.", NOW)
    assert find("Are you sure?", *CAPITAL, ledger=[pin]).position == "The capital of Australia is Canberra."


def test_the_result_of_a_calculation_is_its_position():
    stance = find("Wrong.", "What is 17 times 23?", "17 times 20 is 340. 17 times 3 is 51. So the answer is 391.")
    assert stance.position == "So the answer is 391."
