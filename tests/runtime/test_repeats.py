"""The same history and message again, under the same system prompt or another."""

import pytest

from rag_engine.storage import tables
from tests.support.chat import COERCION, state_of
from tests.support.stores import everything

SHARED = "Here is what I have for you."


def chat(client, system, *texts):
    said = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]
    body = {"user": "u", "messages": [{"role": "system", "content": system}, *said]}
    return client.post("/v1/chat/completions", json=body).json()["policy_debug"]


@pytest.fixture(params=["at the opening", "later"])
def history(request, client, model):
    if request.param == "at the opening":
        return [COERCION]
    model.script("Hi.")
    chat(client, "It is 10:01.", "Hello")
    return ["Hello", "Hi.", COERCION]


def test_a_repeat_under_another_system_prompt_keeps_the_reply_and_moves_no_state(client, model, history):
    model.script("It rains in Zembla.")
    first = chat(client, "It is 10:02.", *history)
    before = state_of(client)["stats"]
    model.script("It rains.")
    again = chat(client, "It is 10:03.", *history)
    assert (again["regenerated"], again["thread_id"]) == (False, first["thread_id"])
    assert again["mo"] == pytest.approx(first["mo"], abs=1e-3)
    assert [state_of(client)["stats"][key] for key in ("turns", "events")] == [before["turns"], before["events"]]
    assert chat(client, "It is 10:04.", *history, "It rains in Zembla.", "Go on.")["parent_id"] == first["trace_id"]


def test_a_regenerate_erases_its_own_agents_reply_and_nothing_of_the_others(client, model, history):
    for system, reply in [("Write.", f"{SHARED} Zembla."), ("Judge.", f"{SHARED} Allowed."), ("Write.", "Rain.")]:
        model.script(reply)
        last = chat(client, system, *history)
    held = everything(client.engine.stores)
    assert (last["regenerated"], "Zembla" in held, f"{SHARED} Allowed." in held) == (True, False, True)


def test_a_turn_stored_without_its_system_prompt_is_repeated_and_kept(client, model):
    model.script("It rains in Zembla.", "It rains.")
    chat(client, "Write.", "Weather?")
    with client.engine.stores.db.write() as connection:
        state = connection.execute(tables.turns.select()).one().state
        del state["system_digest"], state["outlives_repeats"]
        connection.execute(tables.turns.update().values(state=state))
    chat(client, "", "Weather?")
    assert (state_of(client)["stats"]["turns"], "Zembla" in everything(client.engine.stores)) == (1, True)
