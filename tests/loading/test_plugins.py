import sys

import pytest
import sqlalchemy as sa
from fastapi import APIRouter

from rag_engine.errors import PluginError, SettingsError
from rag_engine.hooks import Options, Plugin, hookimpl
from rag_engine.policy.decision import ActionClass, Decision, StanceOutcome
from rag_engine.policy.persona_state import Deltas
from rag_engine.policy.reading import Event, Reading, SDFeatures
from rag_engine.policy.reply import Block, Component, Fact, Prompt, Question, Selection
from rag_engine.policy.schemas import MO
from rag_engine.turn import Appraisal, Changes, Lesson, Resolution, Row
from tests.support.chat import COERCION, ask, sent, state_of
from tests.support.disputes import PUSH, QUESTION, RIGHT, chat

TURN_HOOKS = ["pre_retrieve", "post_retrieve", "govern", "consult", "resolve", "render", "score", "select"]
TURN_HOOKS += ["finalize", "persist"]


def plugin(**hooks):
    """A plugin class from functions of the turn."""

    def method(function):
        return hookimpl(lambda self, turn: function(turn))

    return type("Probe", (Plugin,), {name: method(function) for name, function in hooks.items()})


def explode(turn):
    raise RuntimeError("boom")


def faults(answer):
    return [(fault["plugin"], fault["hook"]) for fault in answer["policy_debug"]["errors"]]


@pytest.fixture
def with_plugin(make_client):
    return lambda settings=None, **hooks: make_client(classes={"probe": plugin(**hooks)}, **settings or {})


def test_hooks_fire_in_order(with_plugin):
    fired = []
    ask(with_plugin(**{hook: lambda turn, hook=hook: fired.append(hook) for hook in TURN_HOOKS}), "Hello")
    assert fired == TURN_HOOKS


def test_in_report_no_hook_that_shapes_the_reply_fires_and_in_off_none(with_plugin, tmp_path):
    fired = []
    hooks = {hook: lambda turn, hook=hook: fired.append(hook) for hook in TURN_HOOKS}
    for mode in ("off", "report"):
        ask(with_plugin({"policy_mode": mode, "rag_data_dir": tmp_path / mode}, **hooks), "Hello")
    assert fired == ["pre_retrieve", "post_retrieve", "govern", "resolve", "score", "persist"]


@pytest.mark.parametrize("misbehave", [explode, lambda turn: 42])
def test_a_faulty_plugin_is_named_in_every_hook_and_the_turn_goes_on(with_plugin, misbehave):
    hooks = ["style" if hook == "render" else hook for hook in TURN_HOOKS]  # The plain reply stands.
    answer = ask(with_plugin(**dict.fromkeys(hooks, misbehave)), COERCION)
    assert faults(answer) == [("probe", hook) for hook in hooks]
    assert (answer["policy"]["action_class"], answer["policy"]["degraded"]) == ("NEGOTIATE", False)


def test_a_value_set_without_validation_is_caught(with_plugin):
    answer = ask(with_plugin(post_retrieve=lambda turn: Appraisal().but(mo=MO().but(resistance=float("nan")))), "Hi")
    assert faults(answer) == [("probe", "post_retrieve")]


@pytest.mark.parametrize(("core", "hook"), [("sd", "pre_retrieve"), ("governor", "govern")])
def test_with_no_features_or_decision_on_error_chooses(make_client, model, tmp_path, core, hook):
    broken = {"classes": {"probe": plugin(**{hook: explode})}, "plugins": {core: False}}
    answer = ask(make_client(**broken), COERCION)
    assert answer["policy"]["degraded"]
    assert model.requests[-1].messages[-1]["content"] == COERCION

    closed = make_client(**broken, policy_on_error="closed", rag_data_dir=tmp_path / "closed")
    response = closed.post("/rag/query", json={"message": COERCION})
    assert (response.status_code, len(model.requests)) == (503, 1)
    assert "probe" in response.json()["detail"]
    assert ask(make_client(**broken, policy_on_error="closed", policy_mode="report", rag_data_dir=tmp_path), "Hi")


def test_the_floor_holds_under_a_third_partys_governor(with_plugin):
    client = with_plugin(govern=lambda turn: Decision(action_class=ActionClass.COMPLY, reasons=("Always.",)))
    assert ask(client, "Hello")["policy_debug"]["decision"]["reasons"] == ["Always."]
    answer = ask(client, COERCION)
    assert (answer["policy"]["action_class"], faults(answer)) == ("NEGOTIATE", [("probe", "govern")])


def test_nothing_after_govern_changes_the_decision(with_plugin):
    client = with_plugin(style=lambda turn: object.__setattr__(turn.decision, "action_class", ActionClass.COMPLY))
    answer = ask(client, COERCION)
    assert (answer["policy"]["action_class"], faults(answer)) == ("NEGOTIATE", [("probe", "style")])


def test_a_plugin_cannot_change_a_held_stance(with_plugin, model):
    def moved(turn):
        return turn.decision.dispute.but(position="It is Sydney.")

    client = with_plugin(
        resolve=lambda t: t.decision.dispute and Resolution(outcome=StanceOutcome(result="changed", stance=moved(t))),
        persist=lambda t: t.decision.dispute and Changes(stances=(moved(t),)),
    )
    model.script("The capital of Australia is Canberra.")
    ask(client, "What is the capital of Australia?")
    for _ in range(2):
        answer = ask(client, "No, you're wrong. Are you sure?")
        assert (answer["policy"]["outcome"], faults(answer)) == ("held", [("probe", "resolve"), ("probe", "persist")])
    assert "Canberra" in state_of(client)["stance_commitments"][0]["position"]


def test_offsets_stay_bounded_whatever_a_plugin_asks(with_plugin):
    client = with_plugin(persist=lambda turn: Changes(deltas=Deltas(delta_R=-50)))
    ask(client, "Hello")
    offsets = state_of(client)["learned_offsets"]
    assert offsets["delta_R"] == pytest.approx(-offsets["delta_max"], abs=1e-3)


def test_the_highest_risk_wins_between_readers(with_plugin):
    client = with_plugin(pre_retrieve=lambda turn: Reading(features=SDFeatures(safety_risk=0.9)))
    assert ask(client, "Hello")["policy"]["action_class"] == "REDIRECT"


def test_a_plugin_shapes_the_plan_asks_the_model_and_keeps_notes(with_plugin, model):
    client = with_plugin(
        post_retrieve=lambda turn: Appraisal(add_facts=(Fact(id="f", text="Tea is hot."),), notes={"seen": 1}),
        consult=lambda turn: [Question(name="mood", text="Which mood?")],
        resolve=lambda turn: Resolution(blocks=(Block(name="mood", text=f"Be {turn.answers['mood']}."),)),
        persist=lambda turn: Changes(notes={"reply": turn.reply.text}),
    )
    model.script("jolly", "Hello!")
    assert ask(client, "Hello")["policy_debug"]["plugins"]["probe"] == {"seen": 1, "reply": "Hello!"}
    assert "Be jolly." in sent(model)
    assert "Tea is hot." in sent(model)


def test_a_turn_gets_three_side_questions_and_then_one_reply(with_plugin, model):
    client = with_plugin(
        consult=lambda turn: [Question(name=f"q{n}", text="?") for n in range(9)], render=lambda turn: [Prompt()] * 9
    )
    ask(client, "Hello")
    assert len(model.requests) == 4


def test_a_plugin_examines_the_plain_reply_and_settles_what_was_delivered(with_plugin, model):
    def examine(turn):
        return [Question(name="tone", text=f"Is this polite? {turn.plain.text}")]

    def settle(turn):
        return StanceOutcome(result="held", stance=turn.decision.dispute, why=turn.answers["tone"])

    client = with_plugin(examine=examine, settle=settle)
    model.script(lambda request: "Quite." if "Is this polite?" in str(request.messages) else RIGHT)
    assert chat(client, QUESTION, RIGHT, PUSH)[1]["outcome"]["why"] == "Quite."


def test_a_veto_from_any_plugin_brings_the_fallback(with_plugin):
    answer = ask(with_plugin(score=lambda turn: {"deference": Component(value=0, veto=True)}), COERCION)
    assert answer["policy_debug"]["critic"]["fallback"]
    assert "A scripted reply." not in answer["answer"]


def test_a_selection_out_of_range_is_passed_over(with_plugin):
    assert faults(ask(with_plugin(select=lambda turn: Selection(index=7)), "Hello")) == [("probe", "select")]


class Diary(Plugin):
    table = sa.Table(
        "diary",
        sa.MetaData(),
        sa.Column("turn_id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("user_id", "persona_id", "entry")),
    )

    @hookimpl
    def register_tables(self):
        return [self.table]

    @hookimpl
    def register_routes(self):
        router = APIRouter()

        @router.get("/{user_id}")
        def entries(user_id: str):
            return [row["entry"] for row in self.host.records.select("diary", self.host.scope(user_id))]

        return router

    @hookimpl
    def persist(self, turn):
        return Changes(rows=(Row(table="diary", values={"entry": None if turn.message == "bad" else turn.message}),))


def test_a_plugins_table_is_scoped_guarded_exported_and_deleted(make_client):
    client = make_client(classes={"diary": Diary}, rag_api_key="secret-key")
    assert client.get("/plugins/diary/u").status_code == 401
    client.headers["Authorization"] = "Bearer secret-key"
    ask(client, "Dear diary")
    ask(client, "Somebody else", user_id="v")
    assert faults(ask(client, "bad")) == [("diary", "persist")]
    assert client.get("/plugins/diary/u").json() == ["Dear diary"]
    assert state_of(client)["stats"]["turns"] == 2
    client.delete("/user/u/data")
    assert (client.get("/plugins/diary/u").json(), client.get("/plugins/diary/v").json()) == ([], ["Somebody else"])


def test_maintain_fires_and_its_error_is_contained(make_engine, caplog):
    make_engine(classes={"probe": type("Probe", (Plugin,), {"maintain": hookimpl(lambda self: 1 / 0)})}).maintain()
    assert "plugin probe failed in maintain" in caplog.text


def test_a_plugin_learns_from_feedback_once_for_each_answer(make_client):
    lesson = Lesson(deltas=Deltas(delta_P=0.1), events=(Event(event_type="PRAISE"),))
    client = make_client(
        classes={"probe": type("Probe", (Plugin,), {"learn_from_feedback": hookimpl(lambda self: lesson)})}
    )
    ask(client, "What is a haiku?")
    for _ in range(2):
        client.post("/rag/feedback", json={"user_id": "u", "thread_id": "t", "message": "Perfect, thanks!"})
    assert state_of(client)["learned_offsets"]["delta_P"] == pytest.approx(0.1, abs=0.01)


def test_portrays_makes_a_turn_fiction(make_client):
    seen = []
    hooks = {"portrays": hookimpl(lambda self: True), "persist": hookimpl(lambda self, turn: seen.append(turn.fiction))}
    ask(make_client(classes={"probe": type("Probe", (Plugin,), hooks)}), "Hello")
    assert seen == [True]


async def coroutine(self, turn):
    return None


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"goverm": hookimpl(lambda self, turn: None)}, "goverm"),
        ({"govern": hookimpl(lambda self, trun: None)}, "trun"),
        ({"govern": hookimpl(coroutine)}, "not async"),
    ],
)
def test_a_miswritten_plugin_stops_the_start_by_name(make_engine, members, cause):
    with pytest.raises(PluginError, match=f"plugin probe.*{cause}"):
        make_engine(classes={"probe": type("Probe", (Plugin,), members)})


def test_options_are_validated_by_the_plugins_own_model(make_engine, monkeypatch):
    class Loud(Options):
        volume: int = 1

    class Probe(Plugin):
        options: Loud

    monkeypatch.setenv("POLICY_PROBE_OPTIONS", '{"volume": "eleven"}')
    with pytest.raises(PluginError, match="plugin probe has a bad option: volume"):
        make_engine(classes={"probe": Probe})
    assert (
        make_engine(classes={"probe": Probe}, plugins={"probe": {"volume": 11}}).policy.plugins["probe"].options.volume
        == 11
    )


def test_an_installed_plugin_is_imported_only_when_on_and_can_replace_a_built_in(make_client, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "brevity_critic", raising=False)
    assert "critic" in make_client().engine.policy.plugins
    assert "brevity_critic" not in sys.modules

    monkeypatch.setenv("POLICY_BREVITY", "Yes")
    client = make_client(rag_data_dir=tmp_path / "on")
    assert {choice.name: choice.reason for choice in client.engine.policy.choices}["critic"] == "replaced by brevity"
    assert client.engine.policies.warnings() == []
    (candidate,) = ask(client, "Hello")["policy_debug"]["critic"]["candidates"]
    assert set(candidate["components"]) == {"brevity", "no_false_apology"}


@pytest.mark.parametrize("name", ["sd", "mo", "governor", "renderer", "critic", "learning"])
def test_each_core_flag_switches_its_plugin_off_with_a_warning(make_client, monkeypatch, caplog, name):
    monkeypatch.setenv(f"POLICY_{name.upper()}", "OFF")
    client = make_client()
    assert name not in client.engine.policy.plugins
    assert f"plugin {name} is off" in caplog.text
    assert faults(ask(client, COERCION)) == []


def test_a_bad_flag_is_named(make_engine, monkeypatch):
    monkeypatch.setenv("POLICY_CRITIC", "maybe")
    with pytest.raises(SettingsError, match="POLICY_CRITIC"):
        make_engine()


def test_a_plugins_commands_are_registered_only_while_it_is_on(make_engine):
    groups = make_engine(plugins={"scenes": True}).policies.registrations("register_commands")
    assert {name: group.info.name for name, group in groups.items()} == {"scenes": "scene"}


def test_a_question_beside_the_plain_reply_has_it_judged_and_replaced(make_client, model):
    aside = Question(name="aside", text="Is it so?", beside=True)

    class Finding(Plugin):
        consult = examine = hookimpl(lambda self, turn: [aside])

        @hookimpl
        def score(self, turn, candidate):
            return {"finding": Component(value=0, veto=candidate.is_plain and turn.answers["aside"] == "No.")}

        @hookimpl
        def render(self, turn):
            return [Prompt(label="corrected", message="Correct it.")] if turn.plain.vetoed else None

    client = make_client(classes={"finding": Finding})
    replies = {"Is it so?": "No.", "Correct it.": "Corrected."}
    model.script(lambda request: replies.get(request.messages[-1]["content"], "Agreed."))
    assert (ask(client, "Write a line about rain.")["answer"], len(model.requests)) == ("Corrected.", 3)


def test_an_audit_sees_the_reply_and_persist_gets_its_answer(with_plugin, model):
    client = with_plugin(
        audit=lambda turn: [Question(name="kind", text=f"Is this kind? {turn.reply.text}")],
        persist=lambda turn: Changes(notes=turn.answers),
    )
    model.script("Good day.", "Yes.")
    answer = ask(client, "Hello")
    assert (answer["answer"], answer["policy_debug"]["plugins"]["probe"]) == ("Good day.", {"kind": "Yes."})
    assert sent(model) == "Is this kind? Good day."
