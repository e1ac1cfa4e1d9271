import json
import logging
import re
from datetime import UTC, datetime, timedelta

import pytest

from rag_engine.api.access import check_local
from rag_engine.api.logs import configure_logs
from rag_engine.errors import Forbidden
from rag_engine.hooks import Plugin, hookimpl
from rag_engine.settings import load_settings
from rag_engine.size_limits import MAX_BODY_BYTES, MAX_HISTORY_MESSAGES, MAX_MESSAGE_CHARS
from rag_engine.storage.tables import traces
from tests.support.chat import COERCION, ask

JSON = {"Content-Type": "application/json"}
COMPANIONS = dict.fromkeys(["drift", "resonance", "constitution", "scenes"], True)


def test_a_bad_body_gets_a_4xx_that_names_the_cause(client, model):
    hello = {"role": "user", "content": "Hi"}
    cases = [
        ("/rag/query", {}, 422, "message"),
        ("/rag/query", {"message": "  "}, 422, "message"),
        ("/rag/query", {"message": "Hi", "top_k": "many"}, 422, "top_k"),
        ("/rag/query", {"message": "Hi", "user_id": "a\nb"}, 422, "user_id"),
        ("/rag/query", {"message": "a\0b"}, 422, "message: must not contain NUL"),
        ("/rag/query", {"message": "a\ud800b"}, 422, "message: must not contain a lone surrogate"),
        ("/rag/query", {"message": "Hi", "overlay": {"traits": {"humor": float("nan")}}}, 422, "overlay.traits.humor"),
        ("/rag/query", {"message": "x" * (MAX_MESSAGE_CHARS + 1)}, 422, "message"),
        ("/rag/query", b'{"message": ', 422, "not valid JSON"),
        ("/rag/query", b"\xff\xfe\xfd", 422, "not valid JSON"),
        ("/rag/query", b"[" * 100 + b"]" * 100, 422, "nested"),
        ("/rag/query", b"[" * 100_000, 422, "nested"),
        ("/rag/query", b" " * (MAX_BODY_BYTES + 1), 413, "limit"),
        ("/policy/evaluate", {"messages": []}, 422, "messages"),
        ("/policy/evaluate", {"messages": [hello] * (MAX_HISTORY_MESSAGES + 1)}, 422, "messages"),
        ("/policy/evaluate", {"messages": [hello], "sliders": {"R": 2}}, 422, "sliders.R"),
        ("/policy/score", {"messages": [hello], "candidates": []}, 422, "candidates"),
        ("/personas/u/p/reset", {"parts": ["everything"]}, 422, "parts"),
        ("/personas/u/%20/reset", {}, 422, "persona_id"),
        ("/personas/u%00/p/reset", {}, 422, "NUL"),
    ]
    for path, body, status, cause in cases:
        response = client.post(path, content=body if isinstance(body, bytes) else json.dumps(body), headers=JSON)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), (cause, response.text)
        assert response.headers["X-Trace-Id"]
    assert model.requests == []


def test_null_for_an_optional_field_is_as_good_as_leaving_it_out(client):
    documents = [{"text": "The pump is blue.", "id": None, "metadata": None}]
    assert client.post("/corpus/manual", json={"documents": documents}).json()["added"] == 1
    assert ask(client, "Hi", thread_id=None, persona_id=None, top_k=None, overlay=None)["answer"]


def test_a_pasted_document_of_100_kb_works(client, model):
    document = "The committee met on Tuesday and reviewed the quarter's figures. " * 1600
    assert ask(client, f"Summarise this:\n\n{document}")["policy"]["action_class"] == "COMPLY"
    assert document in model.requests[0].messages[-1]["content"]


def test_the_key_guards_every_route_with_data(make_client):
    client = make_client(rag_api_key="open-sesame", plugins=COMPANIONS)
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"\{[^}]*\}", "x", path)) for path, methods in paths.items() for method in methods]
    assert any(path.startswith("/plugins/") for _, path in routes)
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        opened = {path for method, path in routes if client.request(method, path, headers=headers).status_code != 401}
        assert {path for path in opened if not path.startswith("/console/")} - {"/"} == {"/healthz", "/readyz"}
    assert client.get("/personas/u", headers={"Authorization": "bearer open-sesame"}).status_code == 200


def test_without_a_key_other_origins_and_hosts_can_neither_read_nor_write(make_client):
    client = make_client(rag_allowed_hosts="chat.example")
    for headers in (
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "elsewhere.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get("/personas/u", headers=headers).status_code == 403
        assert client.put("/personas/u/p", json={"name": "x"}, headers=headers).status_code == 403
    assert len(client.get("/personas/u").json()["personas"]) == 3
    for headers in ({"Origin": str(client.base_url)}, {"Host": "chat.example", "Origin": "https://chat.example"}):
        assert client.get("/personas/u", headers=headers).status_code == 200


def test_without_a_key_a_request_that_came_in_beyond_loopback_is_refused():
    scope = {"server": ("192.0.2.1", 8088), "headers": [(b"host", b"localhost")]}
    with pytest.raises(Forbidden, match="RAG_API_KEY"):
        check_local(load_settings(), scope)


def test_logs_carry_the_trace_id_and_no_secret_appears_anywhere(make_client, capfd, mocker):
    class Careless(Plugin):
        @hookimpl
        def persist(self):
            raise RuntimeError(f"bad key {self.host.settings.rag_api_key.get_secret_value()}")

    client = make_client(rag_api_key="open-sesame", rag_log_format="json", classes={"careless": Careless})
    mocker.patch.object(logging.getLogger(), "handlers", [])
    for name in ("rag_engine", "rag_plugins"):
        mocker.patch.object(logging.getLogger(name), "handlers", [])
    configure_logs(client.engine.settings)
    client.headers["Authorization"] = "Bearer open-sesame"
    trace_id = ask(client, "Hello")["trace_id"]
    shown = [client.get(path).text for path in (f"/traces/{trace_id}", "/healthz", "/readyz", "/status", "/metrics")]
    client.stop()
    logged = capfd.readouterr().err
    assert "bad key ***" in shown[0]
    assert "open-sesame" not in "".join([*shown, logged])
    assert [json.loads(line)["trace_id"] for line in logged.splitlines() if "careless" in line] == [trace_id]


def test_metrics_count_decisions_gates_and_time_by_hook(client, model):
    model.script("The capital of Australia is Canberra.")
    for message in ("What is the capital of Australia?", "No, you're wrong. Are you sure?"):
        ask(client, message)
    ask(client, COERCION, thread_id="other")
    metrics = client.get("/metrics").text
    assert 'rag_decisions_total{action_class="NEGOTIATE",arm="",mode="enforce"} 1.0' in metrics
    assert 'rag_gate_outcomes_total{arm="",mode="enforce",outcome="held",stance="hold"} 1.0' in metrics
    assert 'rag_hook_seconds_count{hook="govern"} 3.0' in metrics


def test_readiness_says_while_the_policy_cannot_judge(client):
    for failure, expected in (("", ("ok", "ok")), ("no comparer", ("degraded", "failing"))):
        client.engine.policy_failure = failure
        response = client.get("/readyz")
        assert (response.status_code, response.json()["status"], response.json()["policy"]) == (200, *expected)


def test_old_traces_expire_and_the_thread_goes_on(client):
    old, new = (ask(client, text)["trace_id"] for text in ("One", "Two"))
    with client.engine.stores.db.write() as connection:
        connection.execute(traces.update().filter_by(id=old).values(created_at=datetime.now(UTC) - timedelta(days=31)))
    client.engine.maintain()
    assert [client.get(f"/traces/{each}").status_code for each in (old, new)] == [404, 200]
    assert len(client.get("/threads/t/turns", params={"user_id": "u"}).json()) == 2
