import json
import threading

import pytest

from tests.support.chat import COERCION
from tests.support.process import client_of, run, started
from tests.support.upstream import Reply, Status, Upstream


@pytest.fixture
def upstream(monkeypatch):
    with Upstream() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("MODEL_RETRIES", "0")
        yield server


@pytest.mark.parametrize(
    ("name", "value"),
    [("POLICY_MODE", "sometimes"), ("QDRANT_URL", "qdrant:6333"), ("POSTGRES_DSN", "mysql://u:hunter22@h")],
)
def test_a_bad_setting_stops_the_start_with_one_line(name, value):
    result = run("serve", **{name: value})
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert name in line
    assert "hunter22" not in line


def test_listening_beyond_loopback_needs_a_key():
    assert "RAG_API_KEY" in run("serve", "--host", "0.0.0.0").stderr


def test_chat_shows_each_decision_with_its_reasons(upstream):
    upstream.script("[bold]Hello.[/bold]")
    output = run("chat", "--persona", "dominant", text=f"Hello\n{COERCION}\n", POLICY_MODE="enforce").stdout
    assert "[bold]Hello.[/bold]\n  COMPLY" in output
    assert "NEGOTIATE\n  The message" in output


def test_commands_go_through_a_running_server_and_it_finishes_its_turns_when_stopped(upstream, tmp_path):
    (tmp_path / "pump.md").write_text("The pump must be oiled every 90 days.")
    with started() as server, client_of(server) as client:
        assert run("ingest", tmp_path / "pump.md").returncode == 0
        asked = threading.Event()
        upstream.script(lambda body: asked.set() or Reply("Every 90 days.", delay=0.5))
        threading.Thread(target=lambda: asked.wait(60) and server.terminate()).start()
        answer = client.post("/rag/query", json={"message": "How often is the pump oiled?"}).json()
        assert "90 days" in answer["memory_used"][0]["payload"]["text"]
        assert server.wait(60) == 0


def test_plugins_says_what_is_loaded_and_why():
    (policy,) = json.loads(run("plugins", "--json", POLICY_MO="no", POLICY_BREVITY="1").stdout)
    why = {each["name"]: (each["loaded"], each["why"]) for each in policy["plugins"]}
    assert why["sd"] == (True, "on by default")
    assert why["mo"] == (False, "POLICY_MO=no")
    assert why["critic"] == (False, "replaced by brevity")
    assert why["drift"] == (False, "off until POLICY_DRIFT=1")


def test_doctor_passes_a_sound_set_up_and_names_what_is_broken(upstream):
    assert run("doctor").returncode == 0
    upstream.script(Status(401))
    result = run("doctor")
    assert result.returncode == 1
    assert [line for line in result.stdout.splitlines() if "FAIL" in line and "OPENAI_API_KEY" in line]
