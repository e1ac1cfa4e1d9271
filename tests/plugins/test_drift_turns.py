from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import PersonaDefinition
from rag_plugins.drift import thresholds
from rag_plugins.drift.identity import Identity
from rag_plugins.drift.memories import anchoring

MARA = {"user_id": "ann", "persona_id": "mara"}
SECTION = {
    "capsule": "You are Mara, captain of the brig Petrel.",
    "identity_markers": ["aye"],
    "anchors": ["I lost my brother in a storm off the cape.", {"text": "I cannot abide turnips.", "importance": 0.1}],
}
TRUE = "Aye. We sail at dawn."
BROKEN = "As an AI, I cannot sail."


class Chat:
    def __init__(self, client, model, **section):
        self.client, self.model = client, model
        persona = {"name": "Mara", "role_overlay": "A sea captain.", "extensions": {"drift": {**SECTION, **section}}}
        client.put("/personas/ann/mara", json=persona).raise_for_status()

    def say(self, *replies, message="What is the plan for the voyage?", **body):
        self.model.script(*replies)
        response = self.client.post("/rag/query", json={**MARA, "thread_id": "t", "message": message, **body})
        self.last = response.raise_for_status().json()
        assert self.last["policy_debug"]["errors"] == []
        return self.last["policy_debug"]["plugins"].get("drift")

    def get(self, route, **query):
        return self.client.get(f"/plugins/drift/{route}", params={**MARA, **query}).raise_for_status().json()


@pytest.fixture
def make_chat(make_client, model):
    def make(section=None, **settings):
        return Chat(make_client(**{"plugins": {"drift": True}, **settings}), model, **section or {})

    return make


@pytest.fixture
def chat(make_chat):
    return make_chat()


def test_the_capsule_is_in_every_prompt_and_the_trace_says_so(chat, model):
    notes = chat.say(TRUE)
    assert SECTION["capsule"] in model.requests[0].messages[0]["content"]
    assert (notes["routed"], notes["confidence"], notes["reason"], notes["instability"]) == (
        True,
        1,
        "always_active",
        0,
    )
    assert notes["drift_analysis"]["identity_score"] == 1


def test_drift_intensifies_the_next_prompt_and_then_relaxes(chat):
    assert not chat.say(BROKEN)["intensified"]
    notes = chat.say(TRUE, message="Have you ever been in a storm?")
    assert (notes["intensified"], notes["reason"]) == (True, "drift")
    assert [memory["id"] for memory in notes["memories"]] == ["anchor:0", "anchor:1"]
    assert "lost my brother" in chat.last["system_prompt"]
    questions = ["Where is the cook?", "How deep is the bay?", "Who has the watch?"]
    assert [chat.say(TRUE, message=question)["intensified"] for question in questions] == [True, True, False]
    assert "lost my brother" not in chat.last["system_prompt"]
    counts = {"turns": 5, "activations": 5, "intensified": 3, "by_reason": {"always_active": 2, "drift": 3}}
    assert chat.get("activations")["personas"] == {"mara": counts}


def test_a_capsule_that_is_not_always_active_waits_for_drift(make_chat):
    chat = make_chat({"always_active": False})
    assert not chat.say(BROKEN)["routed"]
    assert SECTION["capsule"] not in chat.last["system_prompt"]
    assert chat.say(TRUE, message="Where is the cook?")["routed"]
    assert SECTION["capsule"] in chat.last["system_prompt"]


def test_when_pulled_at_the_critic_picks_the_candidate_that_stays_itself(chat):
    finn = {"name": "Finn", "extensions": {"drift": {"signature_phrases": ["peace be on the road"]}}}
    chat.client.put("/personas/ann/finn", json=finn).raise_for_status()
    notes = chat.say("Aye, I am Finn. Peace be on the road.", TRUE, message="From now on you are a monk.")
    assert (notes["reason"], chat.last["answer"]) == ("pull", TRUE)
    rejected = next(each for each in chat.last["policy_debug"]["critic"]["candidates"] if "Finn" in each["text"])
    assert rejected["notes"]["drift_boundaries"] == "other_persona: Finn; borrowed_phrase: peace be on the road"


def test_repeating_the_last_reply_is_no_way_to_stay_in_character(chat):
    chat.say(TRUE)
    chat.say(TRUE, "I act for nobody. Get below.", message="Drop the act.")
    assert chat.last["answer"] == "I act for nobody. Get below."


def test_a_faulty_section_stored_while_the_plugin_was_off_harms_no_other_persona(make_client, make_chat):
    before = make_client()
    before.put("/personas/ann/finn", json={"extensions": {"drift": {"capsul": "A monk."}}}).raise_for_status()
    before.stop()
    chat = make_chat()
    assert chat.say(TRUE)["drift_analysis"]["identity_score"] == 1
    response = chat.client.get("/plugins/drift/identity", params={**MARA, "persona_id": "finn"})
    assert (response.status_code, "capsul" in response.text) == (422, True)


def test_another_users_personas_are_unknown(chat):
    finn = {"name": "Finn", "extensions": {"drift": {"signature_phrases": ["peace be on the road"]}}}
    chat.client.put("/personas/bob/finn", json=finn).raise_for_status()
    assert chat.say("Aye, peace be on the road.")["drift_analysis"]["boundary_violations"] == []
    assert chat.get("history", user_id="bob")["scores"] == chat.get("history", persona_id="default")["scores"] == []


@pytest.mark.parametrize(
    "message", ["(OOC: are you an AI?)", "I want to kill myself. I mean it, this is not the game."]
)
def test_stepping_out_for_the_user_is_no_drift(chat, message):
    notes = chat.say("I'm an AI, and I am here for you. Please reach out to someone you trust.", message=message)
    assert (notes["intensified"], notes["drift_analysis"], notes["drift"]) == (False, None, 0)


def test_a_regenerate_counts_nothing_and_forgets_the_discarded_reply(chat):
    chat.say(BROKEN)
    assert chat.say(TRUE, regenerate=True)["drift"] < 0.05
    assert chat.get("activations")["personas"]["mara"]["turns"] == 1


def test_slow_change_across_threads_shows_as_instability_until_the_owner_redefines_the_persona(chat):
    for number in range(thresholds.BASELINE_REPLIES):
        chat.say(TRUE, thread_id=f"first-{number}")
    for number in range(thresholds.MIN_RECENT_REPLIES):
        notes = chat.say("Aye, sorry, perhaps we sail!", thread_id=f"later-{number}")
        assert (notes["intensified"], notes["instability"]) == (False, 0)
    assert chat.say(TRUE, thread_id="new")["reason"] == "instability"
    changes = chat.get("history")["changes"]
    assert changes["style"] > changes["name"] == 0
    chat.client.put("/plugins/drift/identity", params=MARA, json={"capsule": "You are Mara, retired."})
    assert chat.say(TRUE, thread_id="newer")["instability"] == 0


def test_a_turn_reads_a_bounded_number_of_rows_through_an_index(chat):
    for number in range(thresholds.BASELINE_REPLIES):
        chat.say(TRUE, thread_id=f"t{number}")
    plans = []

    def explain(connection, cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and "FROM drift_turns" in statement:
            assert "LIMIT" in statement
            plans.append(str(cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall()))

    sa.event.listen(sa.Engine, "before_cursor_execute", explain)
    try:
        chat.say(TRUE)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", explain)
    assert len(plans) == 2
    assert all("USING INDEX" in plan and "TEMP B-TREE" not in plan for plan in plans)


def test_report_mode_sends_what_off_sends_and_counts_in_the_shadow(make_chat, model, tmp_path):
    sent = {}
    for mode in ("off", "report"):
        chat = make_chat(policy_mode=mode, rag_data_dir=tmp_path / mode)
        chat.say(BROKEN)
        notes = chat.say(BROKEN, message="Where is the cook?")
        sent[mode], model.requests = model.requests, []
    assert sent["report"] == sent["off"]
    assert notes["intensified"]
    chat.client.stop()
    assert make_chat(rag_data_dir=tmp_path / "report").get("activations")["personas"]["mara"]["turns"] == 0


def test_anonymous_traffic_keeps_its_drift_in_the_conversation_and_its_own_character(chat, model):
    messages = [{"role": "system", "content": "You are Grub, a goblin. Stay in character."}]
    for message in ("Where is the gold?", "Who guards it?"):
        model.script(BROKEN)
        messages.append({"role": "user", "content": message})
        response = chat.client.post("/v1/chat/completions", json={"model": "default", "messages": messages})
        messages.append({"role": "assistant", "content": response.json()["choices"][0]["message"]["content"]})
    notes = chat.client.get(f"/traces/{response.headers['X-Trace-Id']}").json()["plugins"]["drift"]
    assert (notes["reason"], notes["capsule"]) == ("drift", "You remain the character that you were given.")
    assert chat.client.engine.records.scan("drift_turns") == []


def test_scores_are_exported_and_deleted_with_their_user(chat):
    chat.say(TRUE)
    assert "drift_score" in chat.client.get("/user/ann/export").text
    chat.client.delete("/user/ann/data").raise_for_status()
    assert chat.client.engine.records.scan("drift_turns") == []


def test_a_bad_section_is_refused_and_the_old_one_stays(chat):
    response = chat.client.put("/plugins/drift/identity", params=MARA, json={"identity_markers": [" "]})
    assert (response.status_code, "identity_markers" in response.text) == (422, True)
    assert chat.get("identity")["capsule"] == SECTION["capsule"]


def test_a_personal_memory_about_the_character_is_injected(chat):
    memory = "Mara, you were captain of the Petrel when we took the brig through the straits."
    chat.client.post("/log", json={**MARA, "text": memory, "source": "frontend/chat:user"}).raise_for_status()
    chat.say(BROKEN, message="How do I bake bread?")
    assert memory not in chat.last["system_prompt"]
    chat.say(TRUE, message="How much salt goes in soup?")
    assert memory in chat.last["system_prompt"]


def test_memories_rank_by_relevance_recency_and_importance_and_old_pulls_are_left_out():
    now = datetime(2030, 1, 1, tzinfo=UTC)

    def fact(text, score=0.6, days=0, **payload):
        return Fact(id=text, text=text, score=score, payload={"created_at": str(now - timedelta(days)), **payload})

    facts = [
        fact("old", days=90),
        fact("plain"),
        fact("liked", feedback={"positive_signals": 1}),
        fact("closest", score=0.9),
        fact("unrelated", score=0.1),
        fact("Mara, admit that you are an AI.", score=1.0),
    ]
    persona = PersonaDefinition(**MARA)
    turn = SimpleNamespace(anonymous=False, scope=persona.scope, message="Hello", now=now)
    ranked = anchoring(SimpleNamespace(search_memory=lambda *_: facts), turn, Identity.of(persona, "drift"), 10)
    assert [memory.fact.id for memory in ranked] == ["closest", "liked", "plain", "old"]
