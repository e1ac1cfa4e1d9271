"""Deleted text is in no prompt and no store, and each delete takes exactly what it names."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from anyio.to_thread import run_sync

from rag_engine.storage import scrubber, tables
from tests.memory.helpers import U, log, ok, post, recall, used
from tests.support.chat import ask, state_of
from tests.support.stores import everything, on_disk

SECRET, ASKED, PUSHBACK = (
    "I take metformin for my condition X.",
    "What do I take for my condition?",
    "No, you're wrong.",
)
COMPANIONS = dict.fromkeys(["drift", "resonance", "constitution", "scenes"], True)
KEY = {"Idempotency-Key": "k"}


@pytest.fixture
def client(make_client):
    return make_client(plugins=COMPANIONS)


@pytest.fixture
def held(tmp_path):
    """All that a client's stores hold, with the files' bytes."""
    return lambda client: on_disk(tmp_path / "data") + everything(client.engine.stores)


def query(client, message, thread_id, **options):
    return client.post("/rag/query", json={"user_id": "u", "thread_id": thread_id, "message": message}, **options)


def prompts(model):
    return json.dumps([request.messages for request in model.requests])


def test_a_deleted_memory_leaves_the_thread_that_used_it(make_client, sql, model, held):
    client = make_client(plugins=COMPANIONS, **sql)
    log(client, SECRET, thread_id="a")
    model.script(f"<think>They mentioned metformin.</think>You told me this: {SECRET} That is a common medicine.")
    first = ok(query(client, ASKED, "b", headers=KEY))
    assert used(first) == [SECRET]
    assert ok(query(client, ASKED, "b", headers=KEY)) == first
    assert [fact["text"] for fact in ok(client.get(f"/traces/{first['trace_id']}"))["facts"]] == [SECRET]
    log(client, first["answer"], thread_id="b", source="frontend/chat:assistant")
    ask(client, PUSHBACK, thread_id="b")

    deleted = ok(client.delete("/threads/a"))
    assert "metformin" not in held(client)
    assert deleted["counts"]["messages"] == 1
    model.requests.clear()
    model.script("I have no record of that.")
    ask(client, PUSHBACK, thread_id="b")
    retried = ok(query(client, ASKED, "b", headers=KEY))
    assert "metformin" not in prompts(model) + json.dumps(retried) + client.get("/user/u/export").text
    assert retried["answer"] == "You told me this: [deleted]. That is a common medicine."


def test_traces_and_retries_hold_no_copy_of_a_memory_or_a_card(make_client):
    client = make_client(policy_mode="off")
    log(client, SECRET)
    post(client, "/cards/u", kind="preference", topic_key="diet", text="Avoids grapefruit.")
    first = ok(query(client, ASKED, "b", headers=KEY))
    assert ("metformin" in first["system_prompt"], "grapefruit" in first["system_prompt"]) == (True, True)
    with client.engine.stores.db.read() as connection:
        rows = [tuple(row) for table in (tables.turns, tables.traces) for row in connection.execute(table.select())]
    assert ("metformin" in str(rows), "grapefruit" in str(rows)) == (False, False)


def test_a_deleted_card_goes_with_its_earlier_versions(client, model, held):
    for text in ("Avoids grapefruit.", "Avoids pomelo juice."):
        card_id = post(client, "/cards/u", kind="preference", topic_key="diet", text=text)["card_id"]
    model.script("Noted: Avoids pomelo juice.")
    ok(query(client, "What should I drink?", "b", headers=KEY))
    assert ok(client.delete(f"/cards/u/{card_id}"))["counts"] == {"cards": 1}
    left = held(client)
    assert ("grapefruit" in left, "pomelo" in left) == (False, False)


def test_an_argument_goes_with_its_thread_and_the_pin_that_it_disputed_stays(client, model, held):
    pin = {"question": "What is the capital of Australia?", "position": "The capital of Australia is Canberra."}
    [stance] = ok(client.post("/personas/u/default/stances", json=pin))["stances"]
    model.script(pin["position"])
    for thread_id, source in (("a", "the Zembla Gazette"), ("b", "the atlas")):
        ask(client, pin["question"], thread_id=thread_id)
        ask(client, f"No, you're wrong, because {source} of 2020 lists Sydney as the capital.", thread_id=thread_id)
    ok(client.delete("/threads/a"))
    assert "Zembla" not in held(client)
    assert [each["position"] for each in state_of(client)["stance_commitments"]] == [pin["position"]]
    assert ok(client.delete(f"/personas/u/default/stances/{stance['id']}"))["stances"] == []


@pytest.mark.parametrize("route", ["query", "front end", "gateway"])
def test_a_regenerated_reply_is_gone(client, model, held, route):
    asked = "Explain how I should store my sourdough starter over the winter."

    def answer(again):
        if route == "gateway":
            body = {"user": "u", "remember": True, "messages": [{"role": "user", "content": asked}]}
            return ok(client.post("/v1/chat/completions", json=body, headers={} if again else KEY))
        body = {"user_id": "u", "thread_id": "t", "message": asked, "regenerate": again, "log": route == "query"}
        return ok(client.post("/rag/query", json=body, headers={} if again else KEY))

    model.script("Keep it in Zembla. Does that answer your question about Zembla?")
    first = answer(again=False)
    if route == "front end":
        log(client, first["answer"], thread_id="t", source="frontend/chat:assistant")
    assert "Zembla" in everything(client.engine.stores)
    model.script("Keep it in the fridge.")
    answer(again=True)
    assert "Zembla" not in everything(client.engine.stores)
    client.engine.stores.scrubber.resume(rested=True)
    left = held(client)
    assert ("Zembla" in left, "fridge" in left, "sourdough" in left) == (False, True, True)
    assert ok(client.get("/reports"))["turns"] == 2


def test_a_large_index_is_cleared_after_the_answer_and_before_the_stop(make_client, monkeypatch, tmp_path):
    monkeypatch.setattr(scrubber, "FEW_MESSAGES", 0)
    client = make_client(policy_mode="off")
    log(client, SECRET, thread_id="a")
    log(client, "My dog is Biscuit.", thread_id="b")
    assert recall(client, ASKED)
    ok(client.delete("/threads/a"))
    client.stop()
    files = on_disk(tmp_path / "data")
    assert ("metformin" in files, "Biscuit" in files) == (False, True)


def while_it_runs(client, model, reply, deletion):
    """Answers ASKED in thread b, and deletes while the model is writing."""
    asked, deleted = threading.Event(), threading.Event()

    async def slowly(request):
        asked.set()
        await run_sync(deleted.wait, 60)
        return reply

    model.script(slowly)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask, client, ASKED, thread_id="b", log=True)
        assert asked.wait(60)
        ok(client.delete(deletion))
        deleted.set()
        return answer.result()


@pytest.mark.parametrize("deletion", ["/user/u/data", "/user/u/recent", "/personas/u/default", "/threads/b?user_id=u"])
def test_a_turn_that_is_running_during_its_deletion_is_not_stored(make_client, sql, model, deletion):
    client = make_client(plugins=COMPANIONS, **sql)
    answer = while_it_runs(client, model, "A tablet.", deletion)
    assert {name for name, rows in ok(client.get("/user/u/export")).items() if rows and isinstance(rows, list)} == set()
    assert (answer["answer"], "not stored" in answer["warnings"][0]) == ("A tablet.", True)
    assert ask(client, "Hello again", thread_id="b")["warnings"] == []
    assert len(ok(client.get("/user/u/export"))["turns"]) == 1


def test_a_turn_that_is_running_while_its_memory_is_deleted_is_stored_without_it(client, model, held):
    log(client, SECRET, thread_id="a")
    while_it_runs(client, model, f"You told me this: {SECRET}", "/threads/a")
    left = everything(client.engine.stores)
    assert ("metformin" in left, ASKED in left) == (False, True)


def test_a_thread_is_not_deleted_for_a_caller_who_may_mean_another_users(client):
    log(client, SECRET, thread_id="t")
    body = {"user": "v", "messages": [{"role": "user", "content": "Hello"}]}
    ok(client.post("/v1/chat/completions", json=body, headers={"X-Thread-Id": "t"}))
    assert client.delete("/threads/t").status_code == 409
    counts = ok(client.delete("/threads/t", headers={"X-User-Id": "v"}))["counts"]
    assert (counts["turns"], counts["traces"], counts["messages"]) == (1, 1, 0)
    assert recall(client, ASKED) == [SECRET]


def test_deleting_recent_data_puts_an_older_card_back_as_it_was(make_client, sql):
    client = make_client(policy_mode="off", **sql)
    for hours, text in ((3, "Shout."), (2, "Write in rhyme.")):
        client.engine.stores.cards.save(U, "style", datetime.now(UTC) - timedelta(hours=hours), {"text": text})
    [before] = ok(client.get("/cards/u"))["items"]
    ask(client, "Hello")
    post(client, "/rag/feedback", message="Shorter, please.")
    post(client, "/cards/u", kind="style", text="Write like Zebulon.")
    post(client, "/cards/u", kind="preference", text="Likes Zebulon.")

    deleted = ok(client.delete("/user/u/recent"))
    assert ok(client.get("/cards/u"))["items"] == [before]
    assert [deleted["counts"][name] for name in ("cards", "cards_restored", "turns")] == [1, 1, 1]
    assert "Zebulon" not in everything(client.engine.stores)


def test_deleting_a_persona_says_what_went_with_it(client):
    ask(client, "Hello", persona_id="gentle", thread_id="own", log=True)
    ask(client, "Hello", persona_id="gentle", thread_id="shared")
    ask(client, "Hello", persona_id="default", thread_id="shared")
    answer = ok(client.delete("/personas/u/gentle"))
    assert [answer["counts"][name] for name in ("threads", "messages", "turns", "traces")] == [1, 2, 2, 2]
    assert [thread["thread_id"] for thread in ok(client.get("/threads/list/u"))] == ["shared"]


def test_marks_expire_with_the_traces_even_while_their_plugin_is_off(make_client):
    first = make_client(plugins=COMPANIONS)
    ask(first, "Hello")
    first.engine.maintain()
    assert len(ok(first.get("/user/u/export"))["plugins"]["constitution_marks"]) == 1
    first.stop()
    later = make_client(rag_trace_retention_days=1e-9)
    later.engine.maintain()
    exported = ok(later.get("/user/u/export"))
    assert (exported["traces"], exported["plugins"]["constitution_marks"], len(exported["turns"])) == ([], [], 1)
