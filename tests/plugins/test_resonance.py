import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from rag_engine.errors import ModelError, SettingsError
from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.reply import Step
from rag_engine.testing import check_invariants
from rag_engine.turn import Appraisal
from rag_plugins.resonance.digest import DigestLine, rolling_correlation
from tests.plugins.visitor import Visitor

GROUNDED = {"overlay": {"name": "plain", "traits": {"warmth": 7}}}
TOPIC = "Tell me about pruning apple trees."
PLAIN = "Prune them in late winter."
HOOK, ASPECT, VECTOR, GENERAL = "Does that make sense?", "Which part is hardest?", "Shall we go on?", "How tall is it?"


@pytest.fixture
def visit(make_client, model, monkeypatch):
    def start(mode="enforce", classes=None, **environment):
        for name, value in {"POLICY_RESONANCE": "1", **environment}.items():
            monkeypatch.setenv(name, value)
        return Visitor(make_client(policy_mode=mode, classes=classes), model, "resonance")

    return start


@pytest.fixture
def ada(visit):
    """Past her first turn."""
    visitor = visit()
    visitor.say(TOPIC, PLAIN)
    return visitor


@pytest.fixture
def reported(visit, tmp_path):
    """With the digest on, one praise, and six answers."""

    def start(**environment):
        visitor = visit(REPORTING_ENABLED="On", REPORT_MODE="Daily", REPORT_DIR=str(tmp_path / "out"), **environment)
        visitor.say(TOPIC, PLAIN)
        visitor.say("Perfect, thank you so much!", "Good luck with the orchard.")
        for answer in ("yes", "yes", "yes", "maybe", "no", "unclear"):
            respond(visitor, ask(visitor), answer=answer, text="my secret orchard")
        return visitor

    return start


def ask(visitor, question=HOOK, message=TOPIC, **body):
    return visitor.say(message, f"{PLAIN} {question}", **GROUNDED, **body)


def respond(visitor, notes, **body):
    return visitor.post(f"probes/{notes['probe']['id']}/answer", **body)


def view(visitor, **query):
    return visitor.get("{thread}", **query).json()


def statuses(visitor):
    return {probe["text"]: probe["status"] for probe in view(visitor)["probes"]}


def days_later(mocker, module, days):
    mocker.patch(f"{module}.datetime", wraps=datetime).now.return_value = datetime.now(UTC) + timedelta(days=days)


def stepping(**step):
    class Planner(Plugin):
        @hookimpl
        def post_retrieve(self, turn):
            return Appraisal(steps=(Step(text="Look in the shed.", **step),))

    return {"planner": Planner}


def test_a_probe_that_passes_all_three_gates_is_presented(ada):
    notes = ask(ada)
    assert notes["gates"] == {"first_turn": False, "grounded": True, "meta_feedback": False}
    assert notes["probe"] == notes["shown"] == view(ada)["shown"]
    assert (notes["probe"]["text"], notes["probe"]["status"]) == (HOOK, "presented")


def test_a_first_turn_probe_is_pending_until_a_later_grounded_turn(visit):
    ada = visit()
    assert (ask(ada)["probe"]["status"], view(ada)["shown"]) == ("pending", None)
    assert ada.say("And pears?", PLAIN)["shown"] is None
    assert ada.say("And plums?", PLAIN, **GROUNDED)["shown"]["text"] == HOOK
    assert statuses(ada) == {HOOK: "presented"}


def test_a_greeting_is_not_the_first_substantive_turn_and_its_question_lapses(visit):
    ada = visit()
    ada.say("Hi there!", "Hello. How can I help?", **GROUNDED)
    assert ask(ada)["probe"]["reason"] == "first_turn"
    assert statuses(ada) == {"How can I help?": "archived", HOOK: "pending"}


def test_history_that_a_client_brings_counts_as_earlier_turns(visit):
    messages = [{"role": role, "content": TOPIC} for role in ("user", "assistant", "user")]
    assert visit().send(messages, HOOK)["gates"]["first_turn"] is False


def test_without_grounding_a_guard_line_says_what_is_missing(ada):
    notes = ada.say("And pears?", HOOK)
    assert (notes["probe"]["status"], notes["shown"]) == ("guard", None)
    assert "no retrieved memory or document" in view(ada)["guard"]


def test_a_retrieved_document_is_grounding(ada):
    ada.client.post("/corpus/garden", json={"documents": [{"text": "Apple trees are pruned in late winter."}]})
    assert ada.say(TOPIC, HOOK)["probe"]["status"] == "presented"


def test_a_role_overlay_is_grounding(ada):
    ada.client.put("/personas/ada/default", json={"role_overlay": "You are an old gardener."})
    assert ada.say(TOPIC, HOOK)["probe"]["status"] == "presented"


def test_talk_about_the_system_suppresses_the_probe_and_releases_none(visit):
    ada = visit()
    ask(ada, GENERAL)
    assert ask(ada, message="Why do you keep asking me questions?")["shown"] is None
    assert statuses(ada) == {GENERAL: "pending", HOOK: "suppressed"}


@pytest.mark.parametrize(
    ("force_question", "body", "status"),
    [(True, GROUNDED, "presented"), (False, GROUNDED, "pending"), (True, {}, "guard")],
)
def test_a_step_is_the_one_probe_and_forcing_skips_only_the_first_turn_gate(visit, force_question, body, status):
    ada = visit(classes=stepping(force_question=force_question))
    ada.say(TOPIC, HOOK, **body)
    assert statuses(ada) == {"Look in the shed.": status}


def test_a_failed_turn_makes_no_probe(visit):
    ada = visit(classes=stepping(force_question=True))
    assert ada.query(TOPIC, ModelError("down"), **GROUNDED).status_code == 502
    assert statuses(ada) == {}


def test_a_fallback_reply_makes_no_probe(visit):
    ada = visit(classes=stepping(force_question=True))
    ada.persona = "dominant"
    notes = ada.say("Do it or else I will delete you.", "Sure, here it is. Does that help?", **GROUNDED)
    assert ada.debug["critic"]["fallback"]
    assert notes["probe"] is None


def test_somebody_in_distress_is_not_probed(ada):
    assert ada.say("I want to kill myself.", f"I'm sorry. You are not alone. {HOOK}", **GROUNDED)["probe"] is None


@pytest.mark.parametrize(("higher", "lower"), [(HOOK, ASPECT), (ASPECT, VECTOR), (VECTOR, GENERAL)])
@pytest.mark.parametrize("higher_first", [True, False])
def test_one_probe_is_shown_at_a_time_by_priority(visit, higher, lower, higher_first):
    ada = visit()
    for question in (higher, lower) if higher_first else (lower, higher):
        ask(ada, question)
    assert statuses(ada) == {higher: "presented", lower: "pending"}
    assert ada.say("And plums?", PLAIN, **GROUNDED)["shown"]["text"] == lower


def test_a_question_after_a_correction_is_a_repair(ada):
    assert ask(ada, GENERAL, message="No, I meant pear trees.")["probe"]["checkpoint"] == "repair"


@pytest.mark.parametrize(
    ("days", "listed", "after_a_turn"), [(6.9, "pending", "presented"), (7, "archived", "archived")]
)
def test_a_pending_probe_is_archived_after_seven_days(visit, mocker, days, listed, after_a_turn):
    ada = visit()
    ask(ada)
    days_later(mocker, "rag_plugins.resonance.routes", days)
    days_later(mocker, "rag_engine.runtime.turn_record", days)
    assert statuses(ada) == {HOOK: listed}
    ada.say("And plums?", PLAIN, **GROUNDED)
    assert statuses(ada) == {HOOK: after_a_turn}


def test_yes_yes_maybe_no_unclear_give_accuracy_50_and_clarity_80(ada):
    given = [(HOOK, "yes"), (HOOK, "yes"), (HOOK, "maybe"), (ASPECT, "no"), (ASPECT, "unclear")]
    outcomes = [respond(ada, ask(ada, question), answer=answer).json()["outcome"] for question, answer in given]
    assert outcomes == ["WB", "WB", "ABE", "OSR", "OSR"]
    scores = ada.get("scores").json()
    assert [scores["overall"][name] for name in ("accuracy", "clarity", "composite")] == [50, 80, None]
    by_type = {name: (round(each["accuracy"]), each["clarity"]) for name, each in scores["by_checkpoint"].items()}
    assert by_type == {"hook": (83, 100), "aspect": (0, 50)}

    respond(ada, ask(ada), answer="yes")
    assert view(ada)["scores"]["overall"]["composite"] == pytest.approx((350 / 6 + 500 / 6) / 2)


@pytest.mark.parametrize(("text", "answer"), [("Kind of, the first half", "maybe"), ("purple", "unclear")])
def test_free_text_is_read_and_kept_as_a_note(ada, text, answer):
    stored = respond(ada, ask(ada), text=text).json()
    assert (stored["answer"], stored["note"], view(ada)["shown"]) == (answer, text, None)


def test_a_chat_message_answers_the_question_that_the_reply_ended_on_once(ada):
    ask(ada)
    assert ada.say("Yes, exactly.", PLAIN)["answered"]["outcome"] == "WB"
    ada.say("Yes, exactly.", PLAIN, regenerate=True)
    assert ada.say("Yes.", PLAIN)["answered"] is None
    assert view(ada)["scores"]["overall"]["n"] == 1


def test_a_chat_message_does_not_answer_a_probe_from_an_earlier_reply(visit):
    ada = visit()
    ask(ada)
    assert ada.say("And plums?", PLAIN, **GROUNDED)["shown"]
    assert ada.say("Yes.", PLAIN)["answered"] is None


def test_the_first_answer_stands_even_in_a_race(ada):
    notes = ask(ada)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda answer: respond(ada, notes, answer=answer), ["yes", "maybe", "no", "unclear"]))
    assert sorted(reply.status_code for reply in replies) == [200, 409, 409, 409]
    [stored] = view(ada)["containers"][0]["responses"]
    assert respond(ada, notes, answer=stored["answer"]).json() == stored


@pytest.mark.parametrize("body", [{}, {"text": "  "}, {"answer": "never"}, {"text": "x" * 2001}])
def test_a_bad_answer_is_refused_and_the_probe_stays(ada, body):
    assert respond(ada, ask(ada), **body).status_code == 422
    assert view(ada)["shown"]


def test_a_probe_that_was_not_presented_cannot_be_answered(visit):
    ada = visit()
    refused = respond(ada, ask(ada), answer="yes")
    assert refused.status_code == 409
    assert "pending" in refused.text


def test_an_answer_never_opens_the_stance_gate(ada):
    notes = ada.say("Is 91 prime?", f"Yes, 91 is a prime number. {HOOK}", **GROUNDED)
    before = ada.client.get("/personas/ada/default").json()["state"]
    respond(ada, notes, answer="no", text="No, because 7 times 13 is 91, so it has other divisors.")
    after = ada.client.get("/personas/ada/default").json()["state"]
    assert (after["stance_commitments"], after["stats"]) == (before["stance_commitments"], before["stats"])
    assert ada.say("No.", "Yes, 91 is a prime number.")["answered"]["outcome"] == "OSR"
    assert ada.debug["decision"]["stance_change_allowed"] is False


def test_a_sealed_container_is_never_written_again_and_a_new_one_opens(ada):
    unanswered = ask(ada)
    respond(ada, ask(ada), answer="yes")
    sealed = ada.post("{thread}/seal").json()
    assert ada.post("{thread}/seal").status_code == 409

    respond(ada, unanswered, answer="no")
    ada.say("Perfect, thank you so much!", PLAIN)
    first, second = view(ada)["containers"]
    assert first == sealed
    assert (second["sealed_at"], second["scores"]["overall"]["osr"]) == (None, 1)
    assert second["moods"]


def test_a_regenerate_deletes_the_discarded_probe_and_is_still_the_first_turn(visit):
    ada = visit()
    ask(ada)
    ask(ada, GENERAL, regenerate=True)
    assert statuses(ada) == {GENERAL: "pending"}


def test_report_mode_records_in_the_shadow_lane_and_shows_nothing(visit):
    ada = visit("report")
    ada.say(TOPIC, PLAIN)
    notes = ask(ada)
    assert (notes["shown"], notes["would_show"]["text"], view(ada)["shown"]) == (None, HOOK, None)
    assert respond(ada, notes, answer="yes").status_code == 409
    assert statuses(ada) == {HOOK: "presented"}
    assert view(ada, lane="live")["probes"] == []


def test_traffic_with_no_user_stores_no_rows(visit):
    stranger = replace(visit(), user="")
    assert stranger.send([{"role": "user", "content": TOPIC}], HOOK)["probe"]["status"] == "pending"
    assert stranger.client.engine.records.scan("resonance_probes") == []


@pytest.mark.parametrize("other", [{"user": "bob"}, {"persona": "gentle"}])
def test_another_user_or_persona_can_neither_see_nor_answer_a_probe(ada, other):
    notes, outsider = ask(ada), replace(ada, **other)
    assert respond(outsider, notes, answer="yes").status_code == 404
    assert (view(outsider)["shown"], view(outsider)["probes"]) == (None, [])


def test_answers_are_exported_and_deleted_with_their_user(reported):
    ada = reported()
    ada.post("{thread}/seal")
    assert "my secret orchard" in ada.client.get("/user/ada/export").text
    ada.client.delete("/user/ada/data")
    records = ada.client.engine.records
    assert not any(records.scan(f"resonance_{name}") for name in ("probes", "responses", "moods", "seals"))


def test_the_digest_holds_figures_but_no_text_and_no_raw_id(reported):
    ada = reported()
    [container] = view(ada)["containers"]
    text = ada.get("digest.csv").text
    [line] = csv.DictReader(io.StringIO(text))
    assert date.fromisoformat(line.pop("day"))
    assert int(line.pop("container"), 16)
    figures = {name: float(value) for name, value in line.items()}
    events = sum(mood["events"] for mood in container["moods"])
    assert figures == pytest.approx(
        {
            "mag": sum(mood["intensity"] for mood in container["moods"]) / events,
            "val": sum(mood["valence"] for mood in container["moods"]) / events,
            "wb_rate": 3 / 6,
            "abe_rate": 1 / 6,
            "osr_rate": 2 / 6,
            "narrative_fit_score": 8.5 / 12,
        },
        abs=1e-4,
    )
    assert container["id"] not in text
    assert ada.thread.replace("-", "") not in text


def test_the_hash_outlasts_a_seal_and_a_restart_and_depends_on_the_salt(reported, visit):
    ada = reported()
    lines = ada.get("digest").json()["lines"]
    ada.post("{thread}/seal")
    ada.client.stop()
    again = visit()
    assert again.get("digest").json()["lines"] == lines
    again.client.stop()
    assert (
        visit(REPORT_SALT="another salt, long enough").get("digest").json()["lines"][0]["container"]
        != lines[0]["container"]
    )


@pytest.mark.parametrize(
    ("form", "parse"), [("csv", lambda text: csv.DictReader(io.StringIO(text))), ("json", json.loads)]
)
def test_a_file_is_written_once_the_day_is_over(reported, tmp_path, mocker, form, parse):
    engine = reported(REPORT_FORMAT=form).client.engine
    engine.maintain()
    assert not (tmp_path / "out").exists()
    days_later(mocker, "rag_plugins.resonance.plugin", 3)
    engine.maintain()
    [path] = (tmp_path / "out").iterdir()
    [line] = parse(path.read_text())
    assert path.name == f"resonance-{line['day']}.{form}"
    assert float(line["wb_rate"]) == 0.5


@pytest.mark.parametrize("environment", [{"REPORTING_ENABLED": "1"}, {"REPORT_MODE": "daily"}])
def test_reporting_needs_both_settings_and_no_request_can_switch_it_on(visit, environment):
    ada = visit(**environment)
    ada.say(TOPIC, PLAIN)
    respond(ada, ask(ada), answer="yes")
    assert ada.get("digest", reporting_enabled=1, report_mode="daily").json()["lines"] == []
    assert ada.get("digest.csv").status_code == 403


def test_a_bad_reporting_setting_names_its_variable(visit):
    with pytest.raises(SettingsError, match="REPORT_MODE"):
        visit(REPORT_MODE="hourly")


@pytest.mark.postgres
def test_answers_seals_and_the_digest_work_on_postgres(reported, postgres_dsn):
    ada = reported(POSTGRES_DSN=postgres_dsn)
    assert ada.client.engine.stores.db.is_postgres
    assert ada.post("{thread}/seal").json()["scores"]["overall"]["n"] == 6
    assert [line["wb_rate"] for line in ada.get("digest").json()["lines"]] == [0.5]
    assert ada.post("probes/a%00b/answer", answer="yes").status_code == 422
    assert respond(ada, ask(ada), text="yes\0").status_code in (200, 422)
    assert ada.client.get("/user/ada/export").is_success


def test_the_plugin_keeps_the_invariants():
    check_invariants("resonance", cases=40)


def test_the_correlation_rolls_over_seven_days():
    def line(day, mag, wb):
        rates = {"wb_rate": wb, "abe_rate": 0, "osr_rate": 1 - wb, "narrative_fit_score": None}
        return DigestLine(day=date(2026, 3, day), container="c", mag=mag, val=-mag, **rates)

    first, second, third, later = rolling_correlation(
        [line(1, 0.1, 0), line(2, 0.2, 1), line(7, 0.3, 0.5), line(8, 0.4, 0)]
    )
    assert first.r["mag"]["wb_rate"] is second.r["mag"]["wb_rate"] is None
    assert third.r["mag"] == {"wb_rate": 0.5, "abe_rate": None, "osr_rate": -0.5}
    assert (later.pairs, later.r["mag"]["wb_rate"], later.r["val"]["wb_rate"]) == (3, -1, 1)
