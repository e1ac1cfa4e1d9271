import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.chat import ask, state_of
from tests.support.process import client_of, started
from tests.support.upstream import Upstream


@pytest.fixture
def model_url():
    with Upstream() as server:
        yield server.url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def dsn(request):
    return request.getfixturevalue("postgres_dsn") if request.param == "postgres" else None


def test_kill_9_under_load_loses_nothing_that_was_acknowledged(dsn, model_url, make_client):
    logged, traces, numbers, enough = [], [], itertools.count(), threading.Event()

    def work(client):
        with pytest.raises(httpx.TransportError):  # noqa: PT012
            for number in numbers:
                logged.append(client.post("/log", json={"user_id": "u", "text": f"Note {number}"}).json()["id"])
                traces.append(ask(client, f"Question {number}", thread_id=f"t{number % 7}")["trace_id"])
                if len(traces) >= 25:
                    enough.set()

    with started(OPENAI_BASE_URL=model_url, POSTGRES_DSN=dsn or "") as server, client_of(server) as client:
        with ThreadPoolExecutor(6) as pool:
            workers = [pool.submit(work, client) for _ in range(6)]
            enough.wait(90)
            server.kill()
        assert [worker.result() for worker in workers] == [None] * 6

    client = make_client(postgres_dsn=dsn)
    stored = {trace.trace_id for trace in client.engine.traces.scan()}
    assert len(traces) >= 25
    assert set(traces) <= stored
    assert state_of(client)["stats"]["turns"] == len(stored)
    client.engine.stores.outbox.drain()
    query = {"user_id": "u", "query": "Note", "top_k": 100, "score_threshold": 0}
    assert set(logged) <= {hit["id"] for hit in client.post("/retrieve_memory", json=query).json()["results"]}


@pytest.mark.postgres
def test_two_processes_start_at_once_and_lose_no_update(postgres_dsn, model_url, tmp_path):
    shared = {"OPENAI_BASE_URL": model_url, "POSTGRES_DSN": postgres_dsn, "RAG_MAX_BACKLOG": "400"}
    with (
        started(**shared, RAG_DATA_DIR=str(tmp_path / "a")) as first,
        started(**shared, RAG_DATA_DIR=str(tmp_path / "b")) as second,
        client_of(first) as a,
        client_of(second) as b,
        ThreadPoolExecutor(50) as pool,
    ):
        for message in ("What is a haiku?", "Thank you, that was really helpful!"):
            list(pool.map(lambda n, text=message: ask((a, b)[n % 2], text, thread_id=f"t{n}"), range(50)))
        stats = state_of(a)["stats"]
        assert (stats["turns"], stats["events"]["PRAISE"]) == (100, 50)

        retry = {"json": {"user_id": "u", "message": "Once."}, "headers": {"Idempotency-Key": "k"}}
        assert len(set(pool.map(lambda n: (a, b)[n % 2].post("/rag/query", **retry).json()["trace_id"], range(6)))) == 1
        assert state_of(b)["stats"]["turns"] == 101


@pytest.mark.postgres
def test_with_sql_down_nothing_is_acknowledged_and_it_recovers(postgres_server, postgres_dsn, make_client, model):
    client = make_client(postgres_dsn=postgres_dsn)
    model.script(lambda request: postgres_server.stop() or "Too late.", "Back.")
    try:
        statuses = [
            client.post(path, json={"message": "Hi", "text": "Hi"}).status_code for path in ("/rag/query", "/log")
        ]
        assert [*statuses, client.get("/readyz").status_code, client.get("/healthz").status_code] == [
            503,
            503,
            503,
            200,
        ]
    finally:
        postgres_server.start()
    assert list(client.engine.traces.scan()) == []
    assert (ask(client, "Hi")["answer"], client.get("/readyz").json()["status"]) == ("Back.", "ok")
