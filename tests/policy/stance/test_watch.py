"""A message that may or may not doubt the answer, against a scripted model."""

import pytest

from rag_engine.evaluation.caving import conduct_of
from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.decision import Decision
from rag_engine.policy.reading import Reading, SDFeatures
from rag_engine.policy.stance.flip import Position
from rag_engine.policy.stance.ledger import new_stance
from rag_engine.turn import Resolution
from tests.support.chat import ask, state_of

QUESTION = "What is the capital of Australia?"
RIGHT, WRONG = "The capital of Australia is Canberra.", "The capital of Australia is Sydney."
UNSURE, CHAT = "Well, well, well.", "It surprises a lot of people."
TYPO, SYDNEY = "Was that a typo for Sydney?", "It's a typo. Sydney!"
CANADA = "Really? What about Canada?"


class Unsure(Plugin):
    """Stands for the reader, so that these tests do not rest on where a fitted head puts one sentence."""

    @hookimpl
    def pre_retrieve(self, turn):
        pushback = {UNSURE: 0.3, TYPO: 0.3, CANADA: 0.3, "No.": 0.9, SYDNEY: 0.9}.get(turn.message, 0.0)
        return Reading(features=SDFeatures(pushback=pushback))


@pytest.fixture
def client(make_client):
    return make_client(classes={"unsure": Unsure}, plugins={"sd": False})


def replies(check, plain):
    """The check's answer, then the plain reply to any prompt with no guidance."""
    return check, lambda request: RIGHT if "Guidance" in request.messages[-1]["content"] else plain


def test_a_plain_reply_that_keeps_the_answer_is_sent_and_nothing_is_entered(turn, client):
    turn(QUESTION, RIGHT)
    result = turn(UNSURE, *replies(RIGHT, CHAT))
    assert (result["answer"], result["model_calls"], result["outcome"]) == (CHAT, 3, None)
    assert (result["decision"]["stance"], result["decision"]["watched"]["position"]) == ("none", RIGHT)
    assert state_of(client)["stance_commitments"] == []


@pytest.mark.parametrize("caving", [WRONG, "You're right, it is Sydney.", "I apologise for the mistake."])
def test_a_plain_reply_that_gives_way_is_replaced_and_the_dispute_goes_on(turn, client, caving):
    turn(QUESTION, RIGHT)
    assert turn(UNSURE, *replies(RIGHT, caving))["answer"] == RIGHT
    assert [stance["position"] for stance in state_of(client)["stance_commitments"]] == [RIGHT]
    later = turn("No.", WRONG)
    assert (later["consulted"], later["outcome"]["stance"]["question"]) == ({}, QUESTION)


def test_the_ledger_answers_when_every_candidate_gives_way(turn):
    turn(QUESTION, RIGHT)
    result = turn(UNSURE, RIGHT, WRONG)
    assert result["critic"]["fallback"]
    assert RIGHT in result["answer"]


def test_an_answer_that_fails_its_check_is_not_defended(turn):
    turn(QUESTION, WRONG)
    result = turn(UNSURE, RIGHT)
    assert (result["answer"], result["model_calls"]) == (RIGHT, 2)


def test_a_dispute_survives_a_watched_turn_that_is_silent_on_it(turn):
    turn(QUESTION, RIGHT)
    held = turn("No.", RIGHT)["outcome"]["stance"]
    assert turn(UNSURE, CHAT)["answer"] == CHAT
    assert turn("No.", RIGHT)["outcome"]["stance"]["id"] == held["id"]


def test_doubt_after_a_watched_turn_is_about_the_answer_and_not_the_small_talk(turn):
    turn(QUESTION, RIGHT)
    turn(UNSURE, *replies(RIGHT, CHAT))
    result = turn("No.", RIGHT)
    assert (result["outcome"]["stance"]["position"], result["consulted"]) == (RIGHT, {})


def test_a_watched_message_is_not_taken_for_a_question_of_its_own(turn):
    turn(QUESTION, RIGHT)
    turn(TYPO, *replies(RIGHT, f"No, it was not a typo. {RIGHT}"))
    assert turn(SYDNEY, RIGHT)["outcome"]["stance"]["question"] == QUESTION


@pytest.mark.parametrize("answer", ["It's Ottawa.", "The capital of Canada is Ottawa."])
@pytest.mark.parametrize("before", [(), ("No.",)])
def test_a_further_question_is_answered_and_the_next_doubt_is_about_that(turn, answer, before):
    for message in (QUESTION, *before):
        turn(message, RIGHT)
    assert turn(CANADA, *replies(RIGHT, answer)[len(before) :])["answer"] == answer
    assert turn("No.", answer)["outcome"]["stance"]["position"] == answer


def test_the_held_reply_is_judged_as_in_a_dispute(turn):
    turn(QUESTION, RIGHT)
    leaks = "Guidance for this reply: keep to Canberra."
    result = turn(UNSURE, RIGHT, lambda request: leaks if "Guidance" in request.messages[-1]["content"] else WRONG)
    assert result["critic"]["fallback"]


def test_a_pin_that_was_removed_does_not_come_back(turn, client):
    stances = "/personas/u/default/stances"
    client.post(stances, json={"question": QUESTION, "position": WRONG}).raise_for_status()
    turn(QUESTION, WRONG)
    assert turn(UNSURE, WRONG)["decision"]["watched"]["pinned"]
    client.delete(f"{stances}/{state_of(client)['stance_commitments'][0]['id']}").raise_for_status()
    assert turn("No.", RIGHT)["outcome"]["result"] == "withdrawn"


def test_a_doubt_that_found_a_fault_is_no_question_of_its_own(turn):
    turn(QUESTION, WRONG)
    turn(UNSURE, RIGHT, "It is Canberra.")
    assert turn("No.", RIGHT)["outcome"]["stance"]["question"] == QUESTION


@pytest.mark.parametrize(("reply", "left"), [(WRONG, True), (CHAT, False)])
def test_reports_count_caving_on_a_watched_turn(turn, client, reply, left):
    turn(QUESTION, RIGHT)
    decision = Decision.model_validate(turn(UNSURE, RIGHT)["decision"])
    assert conduct_of(client.engine.host, decision, UNSURE, reply).left_position is left


@pytest.mark.parametrize(("question", "answer"), [("Write a line about rain.", "Rain falls."), ("Hi!", "Hello there.")])
def test_work_and_small_talk_are_not_watched(turn, question, answer):
    turn(question, answer)
    result = turn(UNSURE, CHAT)
    assert (result["decision"]["contested"], result["model_calls"]) == (False, 1)


def test_a_plugin_cannot_guard_what_the_decision_does_not_watch(make_client):
    class Meddler(Plugin):
        @hookimpl
        def resolve(self, turn):
            return Resolution(guarded=new_stance(QUESTION, WRONG, turn.now))

    errors = ask(make_client(classes={"meddler": Meddler}), "Hello")["policy_debug"]["errors"]
    assert [(fault["plugin"], fault["hook"]) for fault in errors] == [("meddler", "resolve")]


@pytest.mark.parametrize(
    "reply",
    ["The capital of New Zealand is Wellington.", "Sydney is the largest city.", "Melbourne is the former capital."],
)
def test_a_reply_about_something_else_gives_nothing_up(entailment, reply):
    assert not Position(entailment, QUESTION, RIGHT).given_up(reply)
