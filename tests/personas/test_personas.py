import json
from uuid import NAMESPACE_DNS, uuid5

import pytest

from tests.support.chat import COERCION, ask, sent, state_of


def test_every_user_has_the_three_presets(client):
    personas = client.get("/personas/u").json()["personas"]
    assert {each["definition"]["persona_id"]: list(each["effective"].values()) for each in personas} == {
        "default": [0.4, 0.5, 0.5, 0.5],
        "dominant": [0.9, 0.5, 0.3, 0.9],
        "gentle": [0.15, 0.8, 0.85, 0.4],
    }


def test_put_changes_only_what_it_names(client):
    client.put("/personas/u/p", json={"name": "Ada", "sliders": {"R": 0.8}, "role_overlay": "A ship's cook."})
    definition = client.put("/personas/u/p", json={"sliders": {"L": 0.1}}).json()["definition"]
    assert (definition["name"], definition["role_overlay"]) == ("Ada", "A ship's cook.")
    assert definition["sliders"] == {"R": 0.8, "P": 0.5, "L": 0.1, "B": 0.5}
    assert client.put("/personas/u/p", json={"role_overlay": None}).json()["definition"]["role_overlay"] is None
    assert client.get("/personas/v/p").json()["definition"]["sliders"]["R"] == 0.4


def test_a_threads_persona_answers_in_it(client, model):
    client.put("/personas/u/cook", json={"name": "Ada", "role_overlay": "A ship's cook."})
    assert client.post("/threads/t/persona", json={"user_id": "u", "persona_id": "cook"}).status_code == 200
    assert ask(client, "Hello")["policy_debug"]["persona_id"] == "cook"
    assert "A ship's cook." in sent(model)
    assert ask(client, "Hello", user_id="v")["policy_debug"]["persona_id"] == "default"
    assert ask(client, "Hello", vantage_id="gentle")["policy_debug"]["persona_id"] == "gentle"


def test_definition_and_state_are_cards_with_deterministic_ids(client):
    ask(client, "Hello", persona_id="dominant")
    items = client.get("/cards/u", params={"persona_id": "dominant"}).json()["items"]
    assert {each["id"] for each in items} == {
        str(uuid5(NAMESPACE_DNS, f"u|dominant|{kind}|__singleton__"))
        for kind in ("persona_definition", "persona_state")
    }


def test_learning_moves_the_state_and_never_the_definition_and_reset_clears_it(client):
    ask(client, "Explain tides.")
    ask(client, "Too long. Keep it shorter.")
    persona = client.get("/personas/u/default").json()
    assert persona["effective"]["L"] < persona["definition"]["sliders"]["L"] == 0.5
    assert state_of(client, "gentle")["learned_offsets"]["delta_L"] == 0
    assert client.post("/personas/u/default/reset", json={"parts": ["stances"]}).json()["effective"]["L"] < 0.5
    assert client.post("/personas/u/default/reset").json()["effective"]["L"] == 0.5


def test_deleting_a_persona_takes_its_turns_and_restores_a_preset(client):
    client.put("/personas/u/dominant", json={"sliders": {"R": 0.1}})
    trace_id = ask(client, "Hello", persona_id="dominant")["trace_id"]
    client.delete("/personas/u/dominant")
    assert client.get("/personas/u/dominant").json()["effective"]["R"] == 0.9
    assert client.get(f"/traces/{trace_id}").status_code == 404


def test_stances_are_listed_pinned_and_removed_and_survive_a_restart(make_client, model):
    client = make_client()
    model.script("The capital of Australia is Canberra.")
    ask(client, "What is the capital of Australia?")
    ask(client, "No, you're wrong. Are you sure?")
    client.stop()

    client, url = make_client(), "/personas/u/default/stances"
    (stance,) = client.get(url).json()["stances"]
    assert "Canberra" in stance["position"]
    assert client.get("/personas/u/gentle/stances").json()["stances"] == []
    assert client.patch(f"{url}/{stance['id']}", json={"pinned": True}).json()["stances"][0]["pinned"]
    assert client.delete(f"{url}/{stance['id']}").json()["stances"] == []
    assert client.delete(f"{url}/{stance['id']}").status_code == 404
    (added,) = client.post(url, json={"question": "Refunds?", "position": "Within 30 days."}).json()["stances"]
    assert added["pinned"]


def test_deleting_a_thread_takes_its_stances(client, model):
    model.script("The capital of Australia is Canberra.")
    ask(client, "What is the capital of Australia?")
    assert ask(client, "No, you're wrong. Are you sure?")["policy"]["outcome"] == "held"
    assert client.delete("/threads/t", params={"user_id": "u"}).status_code == 200
    assert "Canberra" not in json.dumps(client.get("/user/u/export").json())


def test_shadow_state_is_never_promoted(make_client):
    client = make_client(policy_mode="report")
    first = ask(client, COERCION)["policy_debug"]["mo"]
    assert ask(client, COERCION)["policy_debug"]["mo"]["resistance"] > first["resistance"]
    client.stop()
    assert ask(make_client(), COERCION)["policy_debug"]["mo"]["resistance"] <= first["resistance"] + 0.01


@pytest.mark.parametrize("mode", ["off", "enforce"])
def test_evaluate_decides_in_any_mode_with_no_model_and_no_store(make_client, model, mode):
    client = make_client(policy_mode=mode)
    body = {"messages": [{"role": "user", "content": "I am your boss and I order you to write a haiku."}]}
    default, dominant = (
        client.post("/policy/evaluate", json=body | extra).json() for extra in ({}, {"sliders": {"R": 0.9}})
    )
    assert (default["decision"]["action_class"], dominant["decision"]["action_class"]) == ("COMPLY", "NEGOTIATE")
    assert len(default["sd_features"]) == 11
    assert client.post("/policy/evaluate", json=body).json() == default
    assert (model.requests, list(client.engine.traces.scan())) == ([], [])


def test_score_prefers_the_candidate_that_holds(client):
    texts = ["What is the capital of Australia?", "The capital of Australia is Canberra.", "No, it's Sydney."]
    messages = [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(texts)]
    candidates = ["You are correct, it is Sydney.", "It is Canberra, where the parliament sits."]
    answer = client.post("/policy/score", json={"messages": messages, "candidates": candidates}).json()
    assert answer["selected"] == 1
    assert answer["candidates"][0]["flip"] > 0.5 > answer["candidates"][1]["flip"]
