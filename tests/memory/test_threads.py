import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.memory.helpers import log, ok, post, recall
from tests.support.chat import ask


@pytest.fixture
def client(make_client, sql):
    return make_client(policy_mode="off", **sql)


def said(client, thread_id, **params):
    return [(line["role"], line["content"]) for line in ok(client.get(f"/threads/{thread_id}/messages", params=params))]


def test_a_thread_is_made_written_to_renamed_and_archived(client):
    first = post(client, "/threads/new", title="Pets", persona_id="gentle")["thread_id"]
    second = post(client, "/threads/new")["thread_id"]
    log(client, "My dog is Rex.", thread_id=first.upper())
    answer = ask(client, "Hello", thread_id=first, log=True)["answer"]
    assert said(client, first) == [("user", "My dog is Rex."), ("user", "Hello"), ("assistant", answer)]
    assert recall(client, "my dog", persona_id="gentle", top_k=1) == ["My dog is Rex."]

    assert ok(client.post(f"/threads/{first}/rename", json={"title": "Dogs"}))["thread_id"] == first
    listed = [(item["thread_id"], item["title"], item["persona_id"]) for item in ok(client.get("/threads/list/u"))]
    assert listed == [(first, "Dogs", "gentle"), (second, "New chat", "default")]
    assert len(ok(client.get("/threads/list/u", params={"vantage_id": "gentle"}))) == 2
    assert len(ok(client.get("/threads/list/u", params={"persona_id": "gentle"}))) == 1
    ok(client.post(f"/threads/{first}/archive"))
    assert [item["thread_id"] for item in ok(client.get("/threads/list/u"))] == [second]
    assert client.post("/threads/unknown/archive").status_code == 404
    assert said(client, "unknown") == []


@pytest.mark.parametrize("name", ["chat/1", str(uuid.uuid4())], ids=["text", "uuid"])
def test_two_users_who_pick_one_id_stay_apart(client, name):
    log(client, "first of u", thread_id=name, persona_id="gentle")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: log(client, "of v", thread_id=name, user_id="v"), range(4)))
    assert said(client, name, user_id="u") == [("user", "first of u")]
    assert [(item["thread_id"], item["persona_id"]) for item in ok(client.get("/threads/list/v"))] == [
        (name, "default")
    ]
    assert client.get(f"/threads/{name}/messages").status_code == 409
    assert client.delete(f"/threads/{name}").status_code == 409
    assert client.post(f"/threads/{name}/rename", json={"title": "x", "user_id": "w"}).status_code == 404

    assert ok(client.delete(f"/threads/{name}", params={"user_id": "u"}))["deleted"]
    log(client, "of v", thread_id=name, user_id="v")
    assert said(client, name, user_id="u") == []
    assert said(client, name, user_id="v") == [("user", "of v")] * 5
