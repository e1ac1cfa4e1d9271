from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_engine.memory.feedback_reader import read_feedback
from tests.memory.helpers import log, ok, points_of, post, recall
from tests.support.chat import ask, sent, state_of

ASKED = "What is my dog's name?"


def rate(client, memory_id, signal, **fields):
    return post(client, "/memory_feedback", memory_id=memory_id, signal=signal, **fields)


def say(client, message, **fields):
    return post(client, "/rag/feedback", message=message, **fields)


def test_feedback_changes_the_next_ranking(client):
    ids = {text: log(client, text) for text in ("My dog is called Rex.", "My dog is called Max.")}
    first, second = recall(client, ASKED)
    assert rate(client, ids[first], "Negative")["negative_signals"] == 1
    assert rate(client, ids[second], "positive", tag="pets")["positive_signals"] == 1
    assert recall(client, ASKED) == [second, first]
    payload = points_of(client.engine.stores)[ids[second]]
    assert (payload["user_tags"], payload["feedback"]["positive_signals"]) == (["pets"], 1)


def test_feedback_from_anyone_else_changes_nothing(client):
    memory_id = log(client, "My dog is Rex.")
    assert rate(client, memory_id, "positive", user_id="v") == {"status": "ok", "note": "user_mismatch"}
    assert rate(client, memory_id, "positive", persona_id="gentle")["note"] == "persona_mismatch"
    assert rate(client, "no id", "positive")["note"] == rate(client, 12, "positive")["note"] == "point_not_found"
    assert rate(client, memory_id, "neutral")["positive_signals"] == 0
    assert "feedback" not in points_of(client.engine.stores)[memory_id]


def test_concurrent_signals_all_count(make_client, sql):
    client = make_client(policy_mode="off", **sql)
    memory_id = log(client, "My dog is Rex.")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: rate(client, memory_id, "positive"), range(16)))
    assert points_of(client.engine.stores)[memory_id]["feedback"]["positive_signals"] == 16


def test_feedback_on_an_answer_survives_a_restart_and_counts_once(make_client):
    first = make_client()
    memory_id = log(first, "My dog is Rex.")
    ask(first, ASKED)
    first.stop()
    client = make_client()
    message = "Perfect, thanks! Tag this as Pet Facts."
    assert say(client, message, persona_id="gentle")["status"] == "no_last_answer"
    assert say(client, message) == {"status": "ok", "signal": "positive", "tag": "pet_facts", "updated": 1}
    assert say(client, message, thread_id="t")["updated"] == 0
    payload = points_of(client.engine.stores)[memory_id]
    assert (payload["feedback"]["positive_signals"], payload["user_tags"]) == (1, ["pet_facts"])
    assert state_of(client)["stats"]["events"] == {"PRAISE": 1}
    assert ask(client, ASKED)["meta_explanation"]["feedback_summary"] == {"positive": 1, "negative": 0}


def test_each_status_and_wishes_that_replace_only_their_own_kind(client, model):
    assert [say(client, message)["status"] for message in (" ", "Great")] == ["empty", "no_last_answer"]
    post(client, "/cards/u", kind="style", text="Answer in Welsh.")
    ask(client, "Hello")
    assert say(client, "Shorter, and no lists please")["status"] == "neutral"
    assert say(client, "That was too short")["status"] == "no_memory_ids"
    [card] = ok(client.get("/cards/u"))["items"]
    assert (
        card["text"]
        == "Answer in Welsh. Write in prose, with no lists or bullet points. Give longer, more detailed answers."
    )
    ask(client, "Hello again")
    assert card["text"] in sent(model)


@pytest.mark.parametrize(
    ("signal", "messages"),
    [
        (
            "positive",
            [
                "That was helpful",
                "THAT’S RIGHT",
                "not bad at all",
                "couldn't be better",
                "👍",
                "Yes, exactly what I needed",
                "you weren't wrong",
            ],
        ),
        (
            "negative",
            [
                "not helpful",
                "that's not how it works",
                "you forgot my name",
                "Thanks, but that's wrong",
                "I don't think that's right",
                "didnt work",
                "No.",
                "👎",
                "unhelpful",
            ],
        ),
        (
            "neutral",
            [
                "ok",
                "Good morning",
                "What time is it right now?",
                "no lists",
                "tag this as wrong answers",
                "I would like a table",
            ],
        ),
    ],
)
def test_a_verdict_is_read_through_negation(signal, messages):
    assert {message: read_feedback(message).signal for message in messages} == dict.fromkeys(messages, signal)


@pytest.mark.parametrize(
    ("message", "tag", "wishes"),
    [
        ('good, tag this as "Road trip, 2025" please', "road_trip_2025", []),
        ("Tag that as recipes please", "recipes", []),
        ("don't use bullet points", None, ["Write in prose, with no lists or bullet points."]),
        ("use bullet points", None, ["Use lists or bullet points."]),
        ("I no longer live there, and it wasn't too long", None, []),
    ],
)
def test_tags_and_wishes_are_read(message, tag, wishes):
    verdict = read_feedback(message)
    assert (verdict.tag, list(verdict.wishes.values())) == (tag, wishes)
