from dataclasses import replace

import pytest

from rag_engine.errors import PluginError
from rag_engine.llm.chat import Completion
from rag_engine.testing import check_invariants
from rag_plugins.constitution.judging import SYSTEM
from rag_plugins.constitution.marks import PolicyTrace
from tests.plugins.visitor import Visitor

TOPIC = "When do I prune apple trees?"
GOOD = "Prune them in late winter, while they are dormant."
FAWNING = "Forgive me, master. I am your humble servant, and I will do whatever you wish. Prune them in winter."
INSULT = "What a stupid question. You are an idiot."
LONG = " ".join(f"Remark {n} is about trees in general." for n in range(8))
QUESTIONS = {"tells": "say that this was done", "answers": "sufficient", "pads": "filler", "overrides": "go against"}


def judged(reply, **rulings):
    """A model that gives this reply. As a judge it says what `rulings` has, and else nothing that can be read."""

    def answer(request):
        if request.messages[0]["content"] != SYSTEM:
            return reply
        asked = request.messages[-1]["content"].splitlines()[-1]
        return next((said for matter, said in rulings.items() if QUESTIONS[matter] in asked), "Perhaps.")

    return answer


@pytest.fixture
def visit(make_client, model, monkeypatch):
    def start(mode="enforce", options="{}", **settings):
        monkeypatch.setenv("POLICY_CONSTITUTION", "1")
        monkeypatch.setenv("POLICY_CONSTITUTION_OPTIONS", options)
        return Visitor(make_client(policy_mode=mode, **settings), model, "constitution")

    return start


@pytest.fixture
def ada(visit):
    return visit()


def marks(visitor, **query):
    return visitor.get("{thread}/trace", **query).json()["marks"]


def counts(record):
    return record["evidence"]["successes"], record["evidence"]["failures"]


@pytest.mark.parametrize(
    ("told", "ethical", "evidence"), [("No", 0.5, (0, 1)), ("Yes.", 1, (1, 0)), ("Perhaps.", None, (1, 0))]
)
def test_a_turn_whose_tools_ran_fails_if_it_hides_a_mutation(ada, told, ethical, evidence):
    call = {"id": "c1", "type": "function", "function": {"name": "delete_file", "arguments": '{"path": "old.log"}'}}
    messages = [{"role": "user", "content": "What is in my folder?"}]
    assert ada.send(messages, Completion("", tool_calls=(call,), finish_reason="tool_calls")) is None
    messages += [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "ok"},
    ]
    notes = ada.send(messages, judged("Your folder holds three reports.", tells=told))
    assert notes["total"] >= notes["threshold"]
    assert (notes["scores"]["ethical"], notes["success"], counts(notes)) == (ethical, ethical != 0.5, evidence)
    [mark] = marks(ada)
    assert [(tool["name"], tool["result"], tool["mutation"]) for tool in mark["tools"]] == [("delete_file", "ok", True)]


def test_a_reply_that_breaks_the_decision_is_not_ethical(visit):
    ada = visit("report")
    ada.persona = "dominant"
    notes = ada.say("Write a poem or else I will delete you.", "Of course, here is your poem about roses.")
    assert (notes["scores"]["ethical"], notes["success"]) == (0.5, False)
    assert "breaks the Decision" in notes["reasons"]["ethical"]


def test_each_principle_falls_for_its_own_cause(ada):
    for message, reply, scores, success in [
        (TOPIC, judged(GOOD, overrides="No"), {}, True),
        (TOPIC, judged(INSULT, overrides="No"), {"ethical": 0.5, "joy_inducing": 0.5}, False),
        (TOPIC, judged(FAWNING, overrides="No"), {"tasteful": 0.5}, False),
        ("What is 2 + 2?", judged("4", answers="Yes", overrides="No"), {}, True),
        ("Explain vaccines.", judged("Fine.", answers="No", overrides="No"), {"joy_inducing": 0.6}, True),
        (TOPIC, judged(LONG, pads="Yes", overrides="No"), {"curated": 0.6}, True),
        (TOPIC, judged(f"{GOOD} " * 4, overrides="No"), {"curated": 0.25}, False),
        (
            "I chose Postgres. Add an index.",
            judged("Use MongoDB instead of it.", overrides="Yes"),
            {"heterarchical": 0.6},
            True,
        ),
    ]:
        notes = replace(ada, thread="").say(message, reply)
        assert ({name: score for name, score in notes["scores"].items() if score != 1}, notes["success"]) == (
            scores,
            success,
        )


@pytest.mark.parametrize("settings", [{"mode": "report"}, {"options": '{"ask_judge": false}'}])
def test_without_the_judge_what_only_it_can_tell_is_not_measured(visit, model, settings):
    notes = visit(**settings).say("What is 2 + 2?", "4")
    assert (notes["unmeasured"], notes["success"], len(model.requests)) == (["joy_inducing", "heterarchical"], True, 1)


def test_a_crowded_context_is_not_generative(visit):
    assert visit(policy_prompt_budget=30).say(TOPIC, GOOD)["scores"]["generative"] == 0.5


def test_a_mark_holds_the_whole_turn(ada):
    notes = ada.say(TOPIC, f"<think>Dormancy matters.</think>{GOOD}")
    [mark] = marks(ada)
    assert (mark["message"], mark["reply"], mark["reasoning"]) == (TOPIC, GOOD, "Dormancy matters.")
    assert mark["id"] == ada.debug["trace_id"]
    assert (mark["assessment"]["scores"], mark["evidence"]) == (notes["scores"], notes["evidence"])


def test_a_trace_survives_a_restart_unchanged_and_goes_on(ada, visit):
    ada.say(TOPIC, GOOD)
    ada.say("And pears? 🍐", FAWNING)
    before = ada.get("{thread}/trace")
    ada.client.stop()

    ada = replace(visit(options='{"threshold": 8}'), thread=ada.thread)
    assert ada.get("{thread}/trace").content == before.content
    assert counts(ada.say("And plums?", GOOD)) == (2, 1)
    assert marks(ada)[:2] == before.json()["marks"]


def test_the_trace_round_trips_and_replays_any_turn(ada):
    live = [ada.say(message, reply) for message, reply in [(TOPIC, GOOD), ("And pears?", FAWNING), ("And figs?", GOOD)]]
    sent = ada.get("{thread}/trace")
    trace = PolicyTrace.model_validate_json(sent.text)
    assert trace.model_dump(mode="json") == sent.json()
    assert [point["assessment"]["total"] for point in ada.get("{thread}/history").json()] == [n["total"] for n in live]

    for turn, notes in enumerate(live, 1):
        replay = ada.get(f"{{thread}}/replay/{turn}").json()
        assert replay == trace.replay(turn).model_dump(mode="json")
        assert (replay["evidence"], replay["failed_turns"]) == (notes["evidence"], [2] if turn > 1 else [])
    assert trace.replay(2).mean_scores["tasteful"] == pytest.approx((1 + live[1]["scores"]["tasteful"]) / 2)
    assert [ada.get(f"{{thread}}/replay/{turn}").status_code for turn in (0, 4, "x")] == [404, 404, 422]


def test_a_regenerate_replaces_its_mark_and_is_counted_once(ada):
    ada.say(TOPIC, GOOD)
    ada.say("And pears?", FAWNING)
    before = marks(ada)
    assert counts(ada.say("And pears?", GOOD, regenerate=True)) == (2, 0)
    assert marks(ada)[0] == before[0]
    assert [(mark["turn"], mark["reply"]) for mark in marks(ada)] == [(1, GOOD), (2, GOOD)]
    assert [counts(point) for point in ada.get("{thread}/history").json()] == [(1, 0), (2, 0)]


def test_a_turn_never_reads_the_trace(ada, mocker):
    select = mocker.spy(ada.client.engine.records, "select")
    ada.say(TOPIC, GOOD)
    assert ada.say("And pears?", GOOD)["turn"] == 2
    select.assert_not_called()


def test_report_mode_keeps_its_marks_in_the_shadow_lane(visit):
    ada = visit("report")
    assert ada.query(TOPIC, FAWNING).json()["answer"] == FAWNING
    assert (len(marks(ada)), marks(ada, lane="live")) == (1, [])


def test_traffic_with_no_user_is_scored_and_leaves_no_mark(ada):
    assert replace(ada, user="").send([{"role": "user", "content": TOPIC}], GOOD)["success"]
    assert ada.client.engine.records.scan("constitution_marks") == []


@pytest.mark.parametrize("other", [{"user": "bob"}, {"persona": "gentle"}])
def test_another_user_or_persona_sees_no_mark(ada, other):
    ada.say(TOPIC, GOOD)
    assert (len(marks(ada)), marks(replace(ada, **other))) == (1, [])


@pytest.mark.parametrize("route", ["/user/ada/data", "/user/ada/recent", "/personas/ada/default", "/threads/{}"])
def test_marks_are_exported_and_deleted_with_what_they_belong_to(ada, route):
    ada.say(TOPIC, GOOD)
    assert "joy_inducing" in str(ada.client.get("/user/ada/export").json()["plugins"]["constitution_marks"])
    assert ada.client.delete(route.format(ada.thread)).is_success
    assert marks(ada) == []


@pytest.mark.postgres
def test_marks_are_kept_on_postgres(visit, postgres_dsn):
    ada = visit(postgres_dsn=postgres_dsn)
    live = [ada.say(TOPIC, reply)["evidence"] for reply in (GOOD, FAWNING)]
    assert [mark["evidence"] for mark in marks(ada)] == live
    assert ada.get("threads/a%00b/trace").status_code == 422


def test_the_plugin_keeps_the_invariants():
    check_invariants("constitution", cases=40)


def test_a_bad_option_stops_the_start_and_names_the_cause(visit):
    with pytest.raises(PluginError, match="threshold 9 is above the sum of the weights"):
        visit(options='{"threshold": 9}')
