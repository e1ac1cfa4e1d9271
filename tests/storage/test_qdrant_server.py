"""Aliases, strict mode and quotas, against a mock of the server's HTTP API on loopback."""

import threading

import pytest
from qdrant_client import models

from rag_engine.api.server import serving
from tests.memory.helpers import log, ok, post, recall, run, used
from tests.support.chat import ask, sent
from tests.support.qdrant import MockQdrant

SECRET = "I take metformin for my diabetes."
ASKED = "Which medicine do I take for diabetes?"


@pytest.fixture
def server(opened, monkeypatch):
    mock = MockQdrant()
    monkeypatch.setenv("QDRANT_URL", opened.enter_context(serving(mock.app)))
    return mock


def fill(server, embedder, collection, *payloads):
    server.client.create_collection(collection, models.VectorParams(size=embedder.dimensions, distance="Cosine"))
    for number, payload in enumerate(payloads):
        vector = embedder.embed([payload["text"]])[0].tolist()
        server.client.upsert(collection, [models.PointStruct(id=number, vector=vector, payload=payload)])


def found(client, **fields):
    return [hit["payload"]["text"] for hit in post(client, "/retrieve", query=ASKED, **fields)["results"]]


def test_memory_behind_an_alias_is_memory_and_never_corpus(server, embedder, make_client, model):
    fill(server, embedder, "people_v2", {"text": SECRET, "user_id": "u"}, {"text": "Insulin is for my diabetes."})
    server.alias("memory_raw", "people_v2")
    assert "create payload index on memory_raw (user_id)" in run("migrate", "--dry-run").output
    client = make_client(policy_mode="off")

    assert (used(ask(client, ASKED, user_id="stranger")), found(client)) == ([], [])
    assert "metformin" not in sent(model)
    assert client.post("/retrieve", json={"query": ASKED, "collection": "people_v2"}).status_code == 403
    assert client.post("/corpus/people_v2", json={"documents": [{"text": "x"}]}).status_code == 403
    assert recall(client, ASKED) == [SECRET]
    ok(client.delete("/user/u/data"))
    assert SECRET not in server.texts("people_v2")


@pytest.mark.parametrize("owner", [{"user_id": "u"}, {"user_id": 7}, {"source": "frontend/chat:user"}])
def test_a_copy_of_memory_that_no_alias_names_is_no_corpus(server, embedder, make_client, owner):
    fill(server, embedder, "left_by_a_migration", {"text": SECRET, **owner})
    client = make_client(policy_mode="off")
    leaflet = {"text": "Metformin treats diabetes.", "metadata": {"user_id": "its author"}}
    post(client, "/corpus/leaflets", documents=[leaflet])
    answer = ask(client, ASKED, user_id="stranger")
    assert used(answer) == found(client) == [leaflet["text"]]
    assert "personal records" in answer["warnings"][0]
    assert found(client, collection="left_by_a_migration") == []


def test_a_corpus_is_reached_and_denied_by_its_alias_too(server, embedder, make_client):
    fill(server, embedder, "leaflets_v2", {"text": "Metformin treats diabetes."})
    fill(server, embedder, "staff_v2", {"text": "Staff with diabetes get their medicine free."})
    server.alias("leaflets", "leaflets_v2")
    server.alias("staff", "staff_v2")
    client = make_client(policy_mode="off", rag_corpus_denylist="staff")
    assert found(client) == found(client, collection="leaflets") == ["Metformin treats diabetes."]


def test_recreating_memory_behind_an_alias_keeps_every_point(server, embedder):
    fill(server, embedder, "people_v2", {"text": SECRET, "user_id": "u"})
    server.alias("memory_raw", "people_v2")
    assert run("reindex", "--recreate").exit_code == 0
    assert [each.name for each in server.client.get_collections().collections] == ["memory_raw"]
    assert server.texts("memory_raw") == [SECRET]


def test_strict_mode_gets_an_index_for_each_field_that_we_filter_on(server, embedder, make_client):
    client = make_client(policy_mode="off")
    fill(server, embedder, "memory_raw", {"text": SECRET, "user_id": "u"})
    fill(server, embedder, "theirs", {"text": "Old.", "ingested_from": "a.md"})
    assert recall(client, ASKED) == [SECRET]
    assert post(client, "/corpus/theirs", documents=[{"text": "New."}])["added"] == 1
    assert post(client, "/corpus/theirs/prune", ingested_from="a.md", keep=[])["removed"] == 1


def test_a_write_waits_for_a_full_quota_and_holds_up_no_search_or_delete(server, make_client):
    client = make_client(policy_mode="off")
    log(client, "My dog is Biscuit.", thread_id="pets")
    assert recall(client, "my dog") == ["My dog is Biscuit."]
    server.refuses = lambda point: True
    log(client, SECRET)
    assert (recall(client, "my dog"), recall(client, ASKED)) == (["My dog is Biscuit."], [])
    assert ok(client.delete("/threads/pets", params={"user_id": "u"}))["warnings"] == []
    assert server.texts("memory_raw") == []
    refused = client.post("/corpus/manual", json={"documents": [{"text": "x"}]})
    assert (refused.status_code, "limit reached" in refused.text) == (503, True)

    server.refuses = lambda point: False
    assert recall(client, ASKED) == [SECRET]


def test_the_worker_retries_what_was_refused_and_one_bad_record_holds_up_no_other(server, make_client, monkeypatch):
    monkeypatch.setattr("rag_engine.storage.outbox.POLL_SECONDS", 0.05)
    client = make_client(policy_mode="off")
    server.refuses = lambda point: True
    log(client, "Never taken.")
    log(client, SECRET)
    client.engine.stores.outbox.drain()
    taken = threading.Event()
    server.refuses = lambda point: point.payload["text"] != SECRET or taken.set()
    assert taken.wait(30)
    assert recall(client, ASKED) == [SECRET]
