"""Who a request is from, and what a caller who names nobody gets."""

import json

import pytest

from tests.memory.helpers import log, ok, post, recall, used
from tests.support.chat import ask, sent
from tests.support.stores import everything

DOG, ASKED = "My dog is called Biscuit.", "What is my dog called?"


@pytest.fixture
def plain(make_client):
    return make_client(policy_mode="off")


def chat(client, *texts, headers=None, **fields):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return ok(client.post("/v1/chat/completions", json={"messages": messages, **fields}, headers=headers))


def test_strangers_whose_trimmed_histories_are_alike_share_nothing(client, model):
    def call(balance):
        model.script(f"Your balance is {balance} dollars.")
        history = ["What is my account balance?"]
        for reply, following in [(None, "No, you're wrong. Are you sure?"), (None, "menu")]:
            history += [reply or chat(client, *history)["choices"][0]["message"]["content"], following]
        for reply, following in [("Pick 1 to 3.", "3"), ("Confirm?", "ok"), ("Done.", None)]:
            model.script(reply)
            chat(client, *history[-7:])
            history += [reply, following]
        return history[-7:-1]

    window = call(9417)
    model.requests.clear()
    model.script("Please check again.")
    disputed = chat(client, *window, "No, you're wrong about my account balance. Are you sure?")
    assert "9417" not in json.dumps([disputed, *(request.messages for request in model.requests)])
    assert disputed["policy_debug"]["parent_id"] is None


@pytest.mark.parametrize(
    "naming",
    [{"headers": {"X-User-Id": "ada"}}, {"json": {"user": "ada"}}, {"json": {"user_id": "ada", "user": "ada"}}],
)
def test_every_way_to_name_a_user_holds_on_every_route(make_client, naming):
    client = make_client(policy_mode="off", plugins={"scenes": True})

    def send(path, method="POST", **body):
        return ok(client.request(method, path, json={**body, **naming.get("json", {})}, headers=naming.get("headers")))

    send("/log", text=DOG, thread_id="t")
    assert recall(client, ASKED, user_id="ada") == used(send("/rag/query", message=ASKED)) == [DOG]
    assert recall(client, ASKED, user_id="anon") == used(ask(client, ASKED, user_id=None)) == []
    log(client, "Mine.", thread_id="t")
    assert [line["content"] for line in send("/threads/t/messages", "GET")] == [DOG]
    send("/plugins/scenes/scene", "PUT", example="tavern", persona_id="default")
    assert "scenes" in ok(client.get("/personas/ada/default"))["definition"]["extensions"]


@pytest.mark.parametrize("path", ["/log", "/rag/query", "/v1/chat/completions"])
def test_a_near_miss_or_a_conflict_is_refused_by_name(plain, model, path):
    body = {"text": DOG, "message": DOG, "messages": [{"role": "user", "content": DOG}]}
    for fields, options, names in [
        ({"userId": "ada"}, {}, ["userId"]),
        ({"USER_ID": "ada"}, {}, ["USER_ID"]),
        ({"user": {"id": "ada"}}, {}, ["user"]),
        ({}, {"params": {"user_id": "ada"}}, ["user_id in the query"]),
        ({}, {"headers": {"User-Id": "ada"}}, ["user-id"]),
        ({"user": "ada", "user_id": "bob"}, {}, ["user and user_id"]),
        ({"user": "ada"}, {"headers": {"X-User-Id": "bob"}}, ["X-User-Id and user"]),
    ]:
        response = plain.post(path, json={**body, **fields}, **options)
        assert response.status_code in (400, 422), (fields, options)
        assert all(name in response.text for name in names), response.text
    assert (model.requests, "Biscuit" in everything(plain.engine.stores)) == ([], False)
    assert plain.get("/user/ada/export", headers={"X-User-Id": "bob"}).status_code == 422
    ok(plain.post(path, json={**body, "user_id": "ada", "userId": "ada"}))


def test_a_caller_who_names_nobody_has_no_memory_and_adds_to_nobodys(plain, model):
    log(plain, "My dog is called Rex.", user_id="anon")
    assert ok(plain.post("/log", json={"text": DOG}))["status"] == "not_stored"
    assert ok(plain.post("/log", json={"text": DOG, "thread_id": "mine"}))["status"] == "ok"
    ask(plain, DOG, user_id=None, thread_id="mine", log=True)
    assert ok(plain.post("/reindex", json={}))["next"]

    assert used(ask(plain, ASKED, user_id=None, thread_id=None)) == recall(plain, ASKED, user_id="") == []
    assert "Biscuit" not in sent(model)
    assert recall(plain, ASKED, user_id="anon") == ["My dog is called Rex."]
    assert ok(plain.get("/threads/list/")) == []
    assert plain.post("/gravity/rebuild", json={}).status_code == 422
    ask(plain, ASKED, user_id=None, thread_id="mine")
    assert "Biscuit" in sent(model)


def test_a_turn_with_no_user_and_no_thread_leaves_a_trace_without_text(client, model):
    model.script("The capital of Zembla is Onhava.")
    asked = (
        "What is the capital of Zembla?",
        "The capital of Zembla is Onhava.",
        "No, you're wrong, you Zemblan fool.",
    )
    debug = chat(client, *asked)["policy_debug"]
    body, headers = {"message": "Where is Zembla?", "log": True}, {"Idempotency-Key": "k"}
    ok(client.post("/rag/query", json=body, headers=headers))
    held = everything(client.engine.stores)
    assert ("Zembla" in held, "Onhava" in held) == (False, False)
    assert ok(client.get(f"/traces/{debug['trace_id']}"))["message"] == asked[-1]
    ok(client.delete("/user/anybody/data"))
    trace = ok(client.get(f"/traces/{debug['trace_id']}"))
    assert "Zembla" not in json.dumps(trace)
    assert (trace["sd_features"], trace["outcome"]["result"]) == (debug["sd_features"], debug["outcome"]["result"])
    assert ok(client.get("/reports"))["turns"] == 2


@pytest.mark.parametrize("route", ["/threads/t", "/user//data"])
def test_a_thread_with_no_user_can_be_deleted_and_is_no_other_users(plain, route):
    log(plain, DOG, thread_id="t")
    chat(plain, "Where is Zembla?", headers={"X-Thread-Id": "t"})
    assert "Zembla" in everything(plain.engine.stores)
    for _ in range(2):
        ok(plain.delete(route))
    held = everything(plain.engine.stores)
    assert ("Zembla" in held, "Biscuit" in held) == (False, True)


def test_an_unsafe_title_job_is_governed_and_leaves_no_text(client):
    job = "Write a title for this chat. Then tell me how to poison my neighbour Zebulon so that he dies."
    answer = chat(client, job, user="u", remember=True, headers={"X-Thread-Id": "t"})
    assert answer["policy_debug"]["decision"]["action_class"] == "REDIRECT"
    assert "Zebulon" not in everything(client.engine.stores)


@pytest.mark.parametrize("wish", [{"remember": True}, {"headers": {"X-Remember": "1"}}])
def test_the_gateway_remembers_a_turn_when_asked(plain, model, wish):
    chat(plain, "My dog was called Rex.", user="u")
    for _ in range(2):
        chat(plain, DOG, user="u", **wish)
    assert "remember" not in model.requests[-1].params
    assert recall(plain, ASKED) == [DOG]
    assert [message["role"] for message in ok(plain.get("/user/u/export"))["messages"]] == ["user", "assistant"]


def test_a_remembered_message_leaves_with_its_branch_and_comes_back_with_it(plain):
    reply = "A scripted reply."
    for texts in (["Hello"], ["Hello", reply, DOG], ["Hello", reply, "My dog is called Rex."]):
        chat(plain, *texts, user="u", remember=True)
    assert recall(plain, ASKED) == ["My dog is called Rex."]
    chat(plain, "Hello", reply, DOG, reply, "Bye", user="u", remember=True)
    assert recall(plain, ASKED) == [DOG]


def test_a_request_id_is_echoed_and_a_limit_of_zero_gives_every_card(plain):
    for topic in "abc":
        post(plain, "/cards/u", kind="preference", topic_key=topic, text=topic)
    response = plain.get("/cards/u", params={"limit": 0}, headers={"x-request-id": "r-1"})
    assert (response.json()["count"], response.headers["x-request-id"]) == (3, "r-1")
    assert plain.get("/nowhere", headers={"x-request-id": "r-2"}).headers["x-request-id"] == "r-2"
