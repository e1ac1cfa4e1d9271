import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_engine.errors import BadInput, StoreUnavailable
from rag_engine.llm.breaker import Breaker
from rag_engine.storage import index_server
from rag_engine.storage.selection import DataSelection
from tests.memory.helpers import U, append, log, ok, points_of, post, recall, run, used
from tests.support.chat import ask, sent

ASKED = "What is my dog's name?"

WRITER = """
import itertools, sys, threading
from datetime import UTC, datetime
from rag_engine.llm.embedder import load_embedder
from rag_engine.policy.schemas import Scope
from rag_engine.settings import load_settings
from rag_engine.storage.stores import open_stores

stores = open_stores(load_settings(), load_embedder())

def write(scope=Scope(user_id="u")):
    for number in itertools.count():
        with stores.db.write() as connection:
            made = stores.transcript.append(connection, scope, f"n {number}", "user", "t", datetime.now(UTC))
        sys.stdout.write(made + "\\n")
        sys.stdout.flush()
        if number % 5 == 0:
            stores.outbox.catch_up("u")

for _ in range(3):
    threading.Thread(target=write).start()
"""


def test_with_qdrant_down_chat_goes_on_and_says_so_and_writes_catch_up(qdrant, make_client, model):
    client = make_client()
    doomed = log(client, "My dog was Old Rex.", thread_id="old")
    assert recall(client, ASKED) == ["My dog was Old Rex."]
    qdrant.down = True
    memory_id = log(client, "My dog is Biscuit.")
    post(client, "/memory_feedback", memory_id=memory_id, signal="positive")
    post(client, "/cards/u", kind="style", text="Rhyme.")
    assert "when it is back" in ok(client.delete("/threads/old"))["warnings"][0]

    answer = ask(client, ASKED)
    assert (used(answer), "Rhyme." in sent(model)) == ([], True)
    assert "without memory: Qdrant (QDRANT_URL) is unavailable" in answer["warnings"][0]
    assert client.post("/retrieve_memory", json={"user_id": "u", "query": ASKED}).status_code == 503
    assert "missing from this export" in ok(client.get("/user/u/export"))["warnings"][0]

    qdrant.down = False
    answer = ask(client, ASKED)
    assert (used(answer), answer["warnings"]) == (["My dog is Biscuit."], [])
    assert answer["memory_used"][0]["payload"]["feedback"]["positive_signals"] == 1
    assert doomed not in points_of(client.engine.stores)


def test_the_worker_indexes_without_being_asked(qdrant, make_stores, mocker):
    stores, indexed = make_stores(), threading.Event()
    mocker.patch.object(qdrant.client, "upsert", side_effect=lambda *_: indexed.set())
    append(stores, "My dog is Biscuit.")
    stores.outbox.wake()
    assert indexed.wait(30)


def test_a_qdrant_that_hangs_is_waited_for_once(make_client, monkeypatch, mocker):
    monkeypatch.setattr(index_server, "TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("rag_engine.llm.breaker.PROBE_SECONDS", 600)
    failures = mocker.spy(Breaker, "failed")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = make_client(qdrant_url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        log(client, "My dog is Biscuit.")
        assert all("timed out" in ask(client, ASKED)["warnings"][0] for _ in range(3))
    assert failures.call_count == 1


def test_calls_resume_when_the_probe_gets_an_answer(monkeypatch):
    monkeypatch.setattr("rag_engine.llm.breaker.PROBE_SECONDS", 0.01)
    back = threading.Event()
    before = set(threading.enumerate())
    breaker = Breaker(back.wait)
    breaker.failed(breaker.admit() - 10, "down")
    with pytest.raises(StoreUnavailable, match="down"):
        breaker.admit()
    back.set()
    for probe in set(threading.enumerate()) - before:
        probe.join(30)
    assert breaker.admit()


def test_with_sql_down_nothing_is_acknowledged(make_client, postgres_server, postgres_dsn):
    client = make_client(policy_mode="off", postgres_dsn=postgres_dsn)
    postgres_server.stop()
    try:
        for path, body in (
            ("/log", {"text": "lost"}),
            ("/cards/u", {"kind": "style"}),
            ("/rag/query", {"message": "Hi"}),
        ):
            response = client.post(path, json={"user_id": "u", **body})
            assert (response.status_code, "POSTGRES_DSN" in response.text) == (503, True)
    finally:
        postgres_server.start()
    kept = log(client, "kept")
    assert list(points_of(client.engine.stores)) == [kept]


def test_kill_9_under_load_loses_no_acknowledged_message(make_stores, sql, monkeypatch):
    for name, value in sql.items():
        monkeypatch.setenv(name.upper(), value)
    with subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE, text=True) as writer:
        lines = [writer.stdout.readline() for _ in range(120)]
        writer.kill()
        acknowledged = {line.strip() for line in (*lines, *writer.stdout)}
    stores = make_stores()
    assert len(acknowledged) >= 120
    assert acknowledged <= points_of(stores).keys()
    assert len(stores.transcript.lines(stores.threads.find("t"))) == len(points_of(stores))


def test_two_workers_leave_qdrant_with_the_last_write(qdrant, make_client, sql):
    clients = [make_client(policy_mode="off", **sql) for _ in range(2)]
    memory_id = log(clients[0], "My dog is Biscuit.")
    assert recall(clients[1], ASKED) == ["My dog is Biscuit."]

    def praise_and_read(number):
        count = post(clients[number % 2], "/memory_feedback", memory_id=memory_id, signal="positive")[
            "positive_signals"
        ]
        [hit] = post(clients[1 - number % 2], "/retrieve_memory", query=ASKED)["results"]
        return hit["payload"]["feedback"]["positive_signals"] >= count

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(praise_and_read, range(24)))
    assert points_of(clients[0].engine.stores)[memory_id]["feedback"]["positive_signals"] == 24


def test_a_deletion_that_waited_spares_what_was_written_after_it(qdrant, make_stores):
    stores = make_stores()
    append(stores, "before")
    stores.outbox.drain()
    qdrant.down = True
    stores.erase(DataSelection(user_id=U.user_id))
    later = append(stores, "after")
    qdrant.down = False
    assert list(points_of(stores)) == [later]


def test_a_text_that_the_embedder_refuses_holds_up_no_other(make_stores, embedder, mocker):
    def embed(texts, real=embedder.embed):
        if "refused" in texts:
            raise BadInput("no")
        return real(texts)

    stores = make_stores()
    mocker.patch.object(embedder, "embed", embed)
    ids = [append(stores, text) for text in ("first", "refused", "last")]
    assert points_of(stores).keys() == {ids[0], ids[2]}
    assert stores.outbox.pending() == 0


def test_reindex_rebuilds_memory_cards_and_feedback_through_the_running_server(make_client, sql):
    client = make_client(**sql)
    stores = client.engine.stores
    for number in range(70):
        append(stores, f"n {number}", thread_id="t")
    post(client, "/memory_feedback", memory_id=log(client, "My dog is Biscuit."), signal="negative", tag="pets")
    post(client, "/cards/u", kind="style", text="Rhyme.")
    ask(client, "Hello")
    before = points_of(stores)
    stores.vectors.drop("memory_raw")
    assert "75 records" in run("reindex").output
    assert points_of(stores) == before
    assert recall(client, ASKED) == ["My dog is Biscuit."]
