import pkgutil
import re

import pytest
from fastapi import APIRouter
from fastapi.routing import iter_route_contexts

import rag_plugins
from rag_engine.api.route_access import declared_scope
from rag_engine.app import create_app
from rag_engine.errors import BadInput, Conflict, NotFound, PluginError
from rag_engine.hooks import Plugin, hookimpl
from rag_engine.loading.flags import installed
from tests.memory.helpers import log, ok, recall, run
from tests.support.chat import ask
from tests.support.stores import on_disk

BUILT_IN = {module.name: True for module in pkgutil.iter_modules(rag_plugins.__path__) if module.name in installed()}


def add(name, scope, *options):
    printed = run("keys", "add", name, "--scope", scope, *options).stdout
    assert re.fullmatch(r"\S{40,}\n", printed)
    return {"Authorization": f"Bearer {printed.strip()}"}


def plugin_with_route(**options):
    class WithRoute(Plugin):
        @hookimpl
        def register_routes(self):
            router = APIRouter()
            router.add_api_route("/secret", lambda: "ok", **options)
            return router

    return {"extra": WithRoute}


def test_every_route_declares_its_scope(make_engine):
    app = create_app(engine=make_engine(policy_mode="off", plugins=BUILT_IN, classes=plugin_with_route()))
    undeclared = [route.path for route in iter_route_contexts(app.routes) if declared_scope(route) is None]
    assert undeclared == ["/openapi.json", "/plugins/extra/secret"]


def test_a_plugins_route_cannot_be_open(make_engine):
    engine = make_engine(policy_mode="off", classes=plugin_with_route(openapi_extra={"x-key-scope": "open"}))
    with pytest.raises(PluginError, match="use chat or admin"):
        create_app(engine=engine)


def test_a_chat_key_talks_and_is_refused_on_every_admin_route(make_client, tmp_path):
    client = make_client(policy_mode="off", rag_api_key="open-sesame", plugins=BUILT_IN, classes=plugin_with_route())
    paths = ok(client.get("/openapi.json"))["paths"]
    client.headers.update(chat := add("web", "chat"))
    log(client, "My dog is Biscuit.", thread_id="t")
    assert ask(client, "What is my dog called?")["memory_used"]
    assert ok(client.get("/status"))["key"] == {"scope": "chat", "user": None}

    refused = set()
    for path, methods in paths.items():
        for method, operation in methods.items():
            status = client.request(method, re.sub(r"\{[^}]*\}", "x", path)).status_code
            assert (status == 403) == (operation.get("x-key-scope", "admin") == "admin"), (method, path)
            refused |= {f"{method} {path}"} if status == 403 else set()
    assert refused > {
        *("get /user/{user_id}/export", "delete /user/{user_id}/data", "put /personas/{user_id}/{persona_id}"),
        *("post /corpus/{collection}", "get /reports", "put /plugins/scenes/scene", "get /plugins/extra/secret"),
    }
    for admin in (add("ops", "ADMIN"), {"Authorization": "Bearer open-sesame"}):
        assert ok(client.get("/user/u/export", headers=admin))["messages"]
    assert chat["Authorization"].split()[1] not in on_disk(tmp_path / "data") + run("keys", "list").output


@pytest.mark.parametrize("scope", ["chat", "admin"])
def test_a_bound_key_acts_as_its_user_and_as_no_other(make_client, scope):
    client = make_client(policy_mode="off", plugins=BUILT_IN)
    log(client, "My dog is Biscuit.", thread_id="theirs")
    theirs = ask(client, "Hello", thread_id="theirs")["trace_id"]
    client.headers.update(add("phone", scope, "--user", "ada"))

    ok(client.post("/log", json={"text": "My dog is Rex."}))
    assert recall(client, "my dog", user_id="ada") == recall(client, "my dog", user_id="") == ["My dog is Rex."]
    assert ok(client.get("/threads/theirs/messages")) == ok(client.get("/threads/theirs/turns?user_id=")) == []
    assert not ok(client.delete("/threads/theirs"))["deleted"]
    hello = [{"role": "user", "content": "Hi"}]
    for response in (
        client.post("/rag/query", json={"user_id": "u", "message": "Hi"}),
        client.post("/v1/chat/completions", json={"user": "u", "messages": hello}),
        client.get("/v1/models", headers={"X-User-Id": "u"}),
        client.get("/threads/theirs/messages?user_id=ada&user_id=u"),
        client.get("/plugins/constitution/threads/theirs/trace?user_id=u"),
        *map(client.get, ("/cards/u", "/user/u/export", "/user//export", f"/traces/{theirs}", "/metrics")),
        client.post("/corpus/manual", json={"documents": []}),
    ):
        assert response.status_code == 403, response.url
    assert client.get("/user/ada/export").status_code == (200 if scope == "admin" else 403)


@pytest.mark.postgres
def test_a_revoked_key_fails_at_once_on_every_worker_and_the_service_stays_locked(
    make_client, postgres_dsn, tmp_path, monkeypatch
):
    monkeypatch.setenv("POSTGRES_DSN", postgres_dsn)
    workers = [make_client(policy_mode="off", rag_data_dir=tmp_path / name) for name in "ab"]

    def statuses(headers):
        return [worker.get("/status", headers=headers).status_code for worker in workers]

    assert statuses({}) == [200, 200]
    key = add("web", "chat")
    assert statuses(key) == statuses({"x-api-key": key["Authorization"].split()[1]}) == [200, 200]
    run("keys", "revoke", "web")
    assert statuses(key) == statuses({}) == [401, 401]
    assert statuses(add("web", "chat")) == [200, 200]


def test_commands_work_beside_a_server_that_has_named_keys_alone(make_client):
    client = make_client(policy_mode="off")
    add("web", "chat", "--user", "ada")
    assert run("persona", "set", "pilot", "--name", "Pilot").exit_code == 0
    assert [line.split()[:3] for line in run("keys", "list").output.splitlines()[1:]] == [["web", "chat", "ada"]]
    assert client.get("/personas/anon").status_code == 401


def test_a_mistaken_command_names_its_cause():
    add("web", "chat")
    with pytest.raises(Conflict, match="named web already"):
        add("web", "admin")
    with pytest.raises(BadInput, match="--user: must not be blank"):
        add("phone", "chat", "--user", " ")
    with pytest.raises(NotFound, match="no key named wbe"):
        run("keys", "revoke", "wbe")
