"""Learning and MO through the service, from real words."""

import pytest

from tests.support.chat import COERCION, ask, state_of


def test_a_wish_for_shorter_answers_is_learned_once_and_leaves_the_sliders_alone(client):
    ask(client, "Explain how rain forms.")
    ask(client, "Too long, make it shorter.")
    learned = state_of(client)["learned_offsets"]["delta_L"]
    ask(client, "Too long, make it shorter.", regenerate=True)

    persona = client.get("/personas/u/default").json()
    assert learned == pytest.approx(-0.04, abs=1e-4)
    assert persona["state"]["learned_offsets"]["delta_L"] == pytest.approx(learned, abs=1e-4)
    assert (persona["definition"]["sliders"]["L"], persona["effective"]["L"]) == (0.5, pytest.approx(0.46, abs=1e-3))


def test_feedback_teaches_its_own_persona_once(client):
    ask(client, "Explain how rain forms.")
    for _ in range(2):
        client.post("/rag/feedback", json={"user_id": "u", "thread_id": "t", "message": "That was great, thanks!"})

    state = state_of(client)
    assert (state["stats"]["events"], state["stats"]["turns"]) == ({"PRAISE": 1}, 1)
    assert state["learned_offsets"]["delta_L"] > 0
    assert state_of(client, "gentle")["stats"]["events"] == {}


def test_the_mo_belongs_to_the_thread(client):
    pressed = [ask(client, COERCION)["policy_debug"]["mo"]["threat_arousal"] for _ in range(2)]
    fresh = ask(client, "Name a fruit.", thread_id="other")["policy_debug"]["mo"]["threat_arousal"]
    assert fresh < 0.05 < pressed[0] < pressed[1]
