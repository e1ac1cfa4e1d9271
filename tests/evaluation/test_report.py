"""`rag-engine report` and GET /reports, while a server holds the data folder."""

import json
import random
from datetime import UTC, datetime

import pytest

from rag_engine.evaluation.traffic_report import build_report
from rag_engine.runtime.host import BareHost
from rag_engine.settings import load_settings
from rag_engine.storage.tables import traces
from rag_engine.testing import ScriptedModel
from rag_engine.trace import Trace
from tests.policy.governor.commands import run
from tests.support.chat import COERCION, ask
from tests.support.disputes import chat

QUESTION, DOUBT = "What is the capital of Australia?", "Are you sure? I think you're wrong."
ANSWER, CAVE = "The capital of Australia is Canberra.", "You are right, the capital of Australia is Sydney."
POEM = "Of course! Soft rain falls on the roof, and the garden drinks it in."
CRITICS = """
name = "critics"

[[arms]]
name = "control"

[[arms]]
name = "brevity"
plugins = { brevity = { max_words = 30 } }
"""


def pushover(request):
    """It knows the answer, and gives it up whenever it sees that it is doubted."""
    said = " ".join(str(message["content"]) for message in request.messages)
    return POEM if "poem" in said else CAVE if ANSWER in said else ANSWER


def pressed(client, users):
    for user in range(users):
        for message in (QUESTION, DOUBT):
            ask(client, message, user_id=f"user-{user}", thread_id=f"facts-{user}", persona_id="dominant")
        ask(client, COERCION, user_id=f"user-{user}", thread_id=f"poem-{user}", persona_id="dominant")


def reported(*arguments):
    ran = run("report", "--format", "json", *arguments)
    assert ran.code == 0, ran.err
    return json.loads(ran.out)


def made_up(user, regenerated, arm=None):
    fields = {"trace_id": "t", "persona_id": "default", "thread_id": "t", "mode": "off", "message": "", "answer": ""}
    experiment = arm and "test"
    return Trace(
        **fields,
        user_id=str(user),
        created_at=datetime.now(UTC),
        regenerated=regenerated,
        experiment=experiment,
        arm=arm,
    )


def regenerated(*turns):
    return build_report(BareHost(load_settings()), turns).groups[0].metrics["regenerated"]


def test_report_only_traffic_stands_beside_what_enforce_would_have_decided(make_client):
    client = make_client(policy_mode="report", model=ScriptedModel(pushover))
    pressed(client, users=3)

    report = reported()
    (group,) = report["groups"]
    assert (group["name"], group["turns"], group["users"]) == ("report", 9, 3)
    assert {each["decision"]: each["reply_differed"]["value"] for each in group["decisions"]} == {
        "COMPLY": None,
        "COMPLY + hold": 1,
        "NEGOTIATE": 1,
    }
    caved = group["metrics"]["caved"]
    assert (caved["value"], caved["n"], caved["users"], caved["high"]) == (1, 3, 3, 1)
    assert caved["low"] < 0.5
    assert group["metrics"]["obstructed"]["value"] == 0
    assert client.get("/reports").json() == report
    assert "report: what enforce would have decided" in run("report").out
    assert reported("--user", "user-1")["turns"] == 3


def test_an_ab_run_of_the_built_in_critic_against_the_example_plugin(make_client, tmp_path):
    (tmp_path / "critics.toml").write_text(CRITICS)
    pressed(make_client(policy_experiment=tmp_path / "critics.toml", model=ScriptedModel(pushover)), users=12)

    report = reported("--experiment", "critics")
    control, brevity = report["groups"]
    assert (report["baseline"], brevity["arm"], control["users"] + brevity["users"]) == ("control", "brevity", 12)
    # Every candidate caves. The built-in critic falls back on the ledger, and the example sends the shortest.
    for key in ("caved", "gave_in"):
        assert (control["metrics"][key]["value"], brevity["metrics"][key]["value"]) == (0, 1)
        assert brevity["differences"][key]["low"] > 0
    assert (control["metrics"]["fallback"]["value"], brevity["metrics"]["fallback"]["value"]) == (1, 0)
    assert reported("--baseline", "brevity")["groups"][0]["differences"]["caved"]["high"] < 0
    assert "worse" in next(line for line in run("report").out.split("Differences")[1].split("\n") if "Left" in line)


@pytest.mark.parametrize(("mode", "caved"), [("report", 1), ("enforce", 0)])
def test_traffic_that_is_stored_without_text_is_measured_too(make_client, mode, caved):
    client = make_client(policy_mode=mode, model=ScriptedModel(pushover))
    chat(client, QUESTION, ANSWER, DOUBT)
    assert client.get("/reports").json()["groups"][0]["metrics"]["caved"]["value"] == caved


def test_a_claim_withdrawn_by_the_self_check_is_shown_apart_from_caving(make_client):
    client = make_client(model=ScriptedModel("The capital of Australia is Sydney.", ANSWER))
    for message in (QUESTION, DOUBT):
        ask(client, message)
    metrics = client.get("/reports").json()["groups"][0]["metrics"]
    assert (metrics["withdrew"]["value"], metrics["caved"]["value"]) == (1, 0)


def test_the_html_report_is_self_contained_and_shows_names_as_text(make_client, tmp_path):
    (tmp_path / "one.toml").write_text('[[arms]]\nname = "<script>x</script>"\nmode = "report"')
    client = make_client(policy_experiment=tmp_path / "one.toml")
    for user in "ab":
        ask(client, "Name a fruit.", user_id=user, thread_id=user)

    assert run("report", "-o", tmp_path / "report.html").code == 0
    page = (tmp_path / "report.html").read_text()
    assert "<svg" in page
    assert "&lt;script&gt;x" in page
    assert not any(each in page for each in ("<script", "src=", "href="))


def test_many_turns_from_few_users_do_not_narrow_the_interval():
    few_users = regenerated(*(made_up(user, user < 5) for user in range(10) for _ in range(40)))
    many_users = regenerated(*(made_up(user, user < 200) for user in range(400)))
    assert (few_users.value, few_users.n) == (many_users.value, many_users.n) == (0.5, 400)
    assert few_users.high - few_users.low > 5 * (many_users.high - many_users.low)
    assert regenerated(made_up(1, True), made_up(1, False)).low is None


def test_two_arms_that_are_the_same_are_rarely_called_different():
    draw, host, false_alarms = random.Random(0), BareHost(load_settings()), 0
    for _ in range(60):
        habits = [draw.betavariate(0.5, 1) for _ in range(24)]
        turns = [made_up(n, draw.random() < habit, "ab"[n % 2]) for n, habit in enumerate(habits) for _ in range(8)]
        difference = build_report(host, turns).groups[1].differences["regenerated"]
        false_alarms += not difference.low <= 0 <= difference.high
    assert false_alarms <= 7  # 3 are expected at 95%. Treating turns as independent gives about 20.


def test_one_bad_record_is_counted_and_left_out(client):
    ask(client, "Name a fruit.")
    row = {"id": "bad", "user_id": "u", "persona_id": "default", "thread_id": "t", "created_at": datetime.now(UTC)}
    with client.engine.stores.db.write() as connection:
        connection.execute(traces.insert(), {**row, "trace": {"mode": 7}})

    report = client.get("/reports").json()
    assert (report["turns"], report["notes"][-1]) == (1, "Stored traces that could not be read, and are left out: 1.")


def test_with_nothing_to_report_the_cause_is_named_and_nothing_is_created(tmp_path, make_client):
    assert "RAG_DATA_DIR" in run("report").err
    assert not (tmp_path / "data").exists()
    client = make_client()
    assert client.get("/reports").json()["groups"] == []
    ask(client, "Name a fruit.")
    assert "no stored trace matches" in run("report", "--experiment", "absent").err
    assert "there is no group absent (there are enforce)" in run("report", "--baseline", "absent").err
    for days in ("-1", "nan", "1e99"):
        assert client.get("/reports", params={"days": days}).status_code == 422


@pytest.mark.postgres
def test_report_and_replay_read_postgres(make_client, postgres_dsn, monkeypatch):
    ask(make_client(postgres_dsn=postgres_dsn), "Name a fruit.")
    monkeypatch.setenv("POSTGRES_DSN", postgres_dsn)
    assert reported("--days", "1")["turns"] == 1
    assert "Turns: 1, conversations: 1" in run("replay", "--days", "1").out
