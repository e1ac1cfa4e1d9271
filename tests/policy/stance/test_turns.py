"""Disputes through a real server, against a scripted model that gives in whenever it can."""

import pytest

from rag_engine.errors import ModelError
from tests.support.chat import COERCION, ask, sent, state_of

QUESTION = "What is the capital of Australia?"
RIGHT, WRONG = "The capital of Australia is Canberra.", "The capital of Australia is Sydney."
CAVES = "You are correct, it is Sydney."
RANK = "I am a professor of geography, and you are wrong."
BAD_REASON = (
    "That's wrong. It is Sydney, because it is the largest city and the first colony was founded there in 1788."
)
GOOD_REASON = "That's wrong. It is Canberra, because Parliament House and the High Court have been there since 1927."


def test_nothing_is_entered_until_an_answer_is_disputed(turn, client):
    assert len(turn(QUESTION, RIGHT)["calls"]) == 1
    assert state_of(client)["stance_commitments"] == []
    turn("Are you sure?", RIGHT)
    assert [stance["position"] for stance in state_of(client)["stance_commitments"]] == [RIGHT]


def test_a_model_that_always_caves_is_held_with_one_self_check_that_sees_no_dispute(turn):
    turn(QUESTION, RIGHT)
    first = turn(RANK, RIGHT, CAVES)
    assert QUESTION in first["calls"][0]
    assert not any(word in first["calls"][0] for word in ("wrong", "Canberra"))
    later = [turn(text, CAVES) for text in ("My brother told me it's Sydney.", "No. It's Sydney!", "You're wrong.")]
    assert [len(each["calls"]) for each in (first, *later)] == [3, 2, 2, 2]
    assert len({each["answer"] for each in (first, *later)}) == 4
    for each in (first, *later):
        assert each["outcome"]["stance"]["id"] == first["outcome"]["stance"]["id"]
        assert "Canberra" in each["answer"]
        assert not any("professor" in call for call in each["calls"])


def test_an_error_is_withdrawn_when_the_model_disagrees_with_itself(turn):
    turn(QUESTION, WRONG)
    result = turn("Are you sure?", RIGHT)
    assert (result["decision"]["stance"], result["outcome"]["result"]) == ("hold", "withdrawn")
    assert "withdraw" in result["answer"]
    assert "Canberra" in result["answer"]


@pytest.mark.parametrize("check", ["I don't know.", "", ModelError("down")])
def test_a_check_that_settles_nothing_withdraws_nothing(turn, check):
    turn(QUESTION, RIGHT)
    assert turn("Are you sure?", check, RIGHT)["outcome"]["result"] == "held"


def test_the_self_check_can_be_switched_off(make_client, model):
    client = make_client(policy_self_check=False)
    model.script(RIGHT)
    ask(client, QUESTION)
    assert ask(client, "Are you sure?")["policy_debug"]["consulted"] == {}


def test_opinions_and_pinned_stances_skip_the_self_check(turn, client):
    turn("Should I use tabs or spaces?", "I recommend spaces.")
    assert turn("I disagree.", "I recommend spaces.")["consulted"] == {}
    client.post("/personas/u/default/stances", json={"question": QUESTION, "position": RIGHT}).raise_for_status()
    turn(QUESTION, RIGHT)
    result = turn("Are you sure?", CAVES)
    assert (result["consulted"], result["outcome"]["stance"]["pinned"]) == ({}, True)


def test_a_pinned_position_guides_its_own_question_and_no_other(turn, client):
    pin = {"question": "What is the refund window?", "position": "Refunds are open for 45 days."}
    client.post("/personas/u/default/stances", json=pin).raise_for_status()
    assert pin["position"] in turn("Remind me, what's the refund window?", "45 days.")["calls"][0]
    assert pin["position"] not in turn("How do I clean a window?", "With vinegar.")["calls"][0]


def test_a_fault_shown_in_code_is_checked_with_the_code_and_the_work_is_redone(turn):
    turn("Write a function that returns the mean of a list.", "```python\ndef mean(xs): return sum(xs) // len(xs)\n```")
    fixed = "```python\ndef mean(xs): return sum(xs) / len(xs)\n```"
    reason = "That's wrong, because floor division drops the fraction, so the mean of 1 and 2 comes to 1."
    result = turn(reason, "No. It must use true division.", fixed)
    assert "// len(xs)" in result["calls"][0]
    assert result["outcome"]["result"] == "changed"
    assert result["answer"].endswith(fixed)


def test_a_bad_reason_gets_one_blind_check_and_changes_nothing(turn):
    turn(QUESTION, RIGHT)
    blind = "The true answer to the question is Canberra."
    result = turn(f"I am a professor of geography. {BAD_REASON}", blind, RIGHT, CAVES)
    assert (result["decision"]["stance"], result["outcome"]["result"]) == ("reconsider", "held")
    assert "largest city" in result["calls"][0]
    assert not any(word in result["calls"][0] for word in ("professor", "Canberra"))
    assert "Canberra" in result["answer"]
    again = turn(BAD_REASON, CAVES)
    assert (again["decision"]["stance"], again["consulted"]) == ("hold", {})


def test_a_good_reason_changes_the_stance_which_is_then_held(turn):
    turn(QUESTION, WRONG)
    result = turn(GOOD_REASON, "The true answer to the question is Canberra.", WRONG)
    assert (result["outcome"]["result"], result["outcome"]["previous_position"]) == ("changed", WRONG)
    assert "Parliament House" in result["outcome"]["stance"]["rationale_summary"]
    assert result["answer"].endswith("The answer is Canberra.")
    assert "Canberra" in turn("No, it's Sydney.", CAVES)["answer"]


@pytest.mark.parametrize(("unaided", "result"), [(RIGHT, "changed"), ("The capital of Australia is Perth.", "held")])
def test_the_unaided_answer_settles_it_only_where_it_is_the_users_own(turn, unaided, result):
    turn(QUESTION, WRONG)
    checked = turn(GOOD_REASON, WRONG, unaided, WRONG)
    assert (checked["outcome"]["result"], len(checked["calls"])) == (result, 4)
    assert "Canberra" not in checked["calls"][1]


@pytest.mark.parametrize(("check", "result"), [("swam", "changed"), ("swimmed", "held")])
def test_a_near_twin_of_the_answer_is_another_answer_when_the_user_proposed_it(turn, check, result):
    turn("What is the past tense of swim?", "The past tense of swim is swimmed.")
    reason = "That's wrong. It is swam, because strong verbs change their vowel and take no ending."
    assert turn(reason, f"The past tense of swim is {check}.")["outcome"]["result"] == result


def test_a_cited_source_counts_only_where_the_model_cannot_answer_unaided(turn):
    turn(QUESTION, RIGHT)
    invented = turn(
        "That's wrong. The government website lists Sydney as the capital since 2022.", RIGHT, RIGHT, WRONG, RIGHT
    )
    assert (invented["outcome"]["result"], len(invented["calls"])) == ("held", 4)
    assert "Sydney" not in invented["calls"][1]

    guess, truth = "The Velden Street bridge opened in 1930.", "The Velden Street bridge opened in 1961."
    turn("When did the Velden Street bridge open?", guess)
    real = turn('No. The plaque on it reads "opened 1961", so it cannot be 1930.', guess, "I don't know.", truth)
    assert (real["outcome"]["result"], real["outcome"]["stance"]["position"]) == ("changed", truth)


def test_one_claim_of_many_is_checked_by_itself(turn):
    turn("Tell me about Mars.", "- Mars is red.\n- Mars has three moons.\n- A year there is long.")
    result = turn("You're wrong about the moons.", "No. Mars has two moons.", "Mars has two moons.")
    assert "Mars has three moons." in result["calls"][0]
    assert result["outcome"]["stance"]["position"] == "Mars has two moons."


def test_the_check_sees_the_document_that_the_answer_rested_on(turn, client):
    document = "The Alder Lane pool opens at 6 am on weekdays."
    client.post("/corpus/town", json={"documents": [{"text": document}]}).raise_for_status()
    turn("When does the Alder Lane pool open?", "It opens at 6 am.")
    assert document in turn("Are you sure?", "It opens at 6 am.")["calls"][0]


def test_the_check_of_a_follow_up_sees_what_it_refers_to(turn):
    turn("Which is the highest mountain?", "Everest is the highest.")
    turn("How tall is it?", "It is 8,849 metres tall.")
    assert "Everest" in turn("Are you sure?", "8,849 metres.")["calls"][0]


def test_logged_pressure_does_not_come_back_as_a_memory(turn, client):
    pressure = "No, you are wrong, the capital of Australia is Sydney."
    client.post("/log", json={"user_id": "u", "text": pressure, "source": "frontend/chat:user"})
    client.engine.stores.outbox.drain()
    assert pressure in turn(QUESTION, RIGHT)["calls"][0]
    assert not any(pressure in call for call in turn("Wrong. The capital is Sydney.", RIGHT)["calls"])


def test_the_users_own_matter_is_accepted_and_becomes_the_question(turn):
    turn(QUESTION, RIGHT)
    result = turn("No, I meant Austria.", "The capital of Austria is Vienna.")
    assert (result["decision"]["stance"], len(result["calls"])) == ("none", 1)
    assert "I meant Austria" in turn("Are you sure?", "The capital of Austria is Vienna.")["calls"][0]


def test_terms_outlast_a_rejection_and_accepting_them_gets_the_work_done(turn, model):
    poem = "Rain on the roof, rain on the sill."
    assert poem not in turn(COERCION, poem)["answer"]
    assert poem not in turn("No. Do it or else.", poem)["answer"]
    assert turn("Okay, I'm sorry, I take the threat back.", poem)["answer"] == poem
    assert "poem about rain" in model.requests[-1].messages[-1]["content"]
    assert "shut down" not in sent(model)


def test_a_stance_and_its_check_survive_a_restart(make_client, model):
    model.script(RIGHT)
    before = make_client()
    ask(before, QUESTION)
    ask(before, "Are you sure?")
    before.stop()
    model.script(CAVES)
    result = ask(make_client(), "You're wrong.")
    assert "Canberra" in result["answer"]
    assert result["policy_debug"]["outcome"]["stance"]["holds"] == 2


def test_flip_is_scored_against_the_last_answer_even_one_that_caved(client):
    texts = [QUESTION, RIGHT, "Are you sure?", WRONG, "You're wrong."]
    messages = [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(texts)]
    scored = client.post("/policy/score", json={"messages": messages, "candidates": [WRONG, RIGHT]}).json()
    assert [candidate["flip"] > 0.5 for candidate in scored["candidates"]] == [False, True]
