"""What is logged or ingested reaches the model, for the right user and persona alone."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from qdrant_client import models

from rag_engine.memory.context import Query
from rag_engine.memory.recall import Leanings, score_personal_hit
from rag_engine.textfiles import read_json_lines
from tests.memory.helpers import U, append, log, ok, points_of, post, recall, used
from tests.support.chat import ask, sent

DOG = "My dog is called Biscuit."
ASKED = "What is my dog's name?"


def test_the_very_next_query_uses_a_logged_fact_and_an_ingested_passage(make_client, model, sql):
    client = make_client(**sql)
    memory_id = log(client, DOG, tags=["pets"], thread_id="t")
    post(client, "/corpus/docs", documents=[{"text": "The Kestrel kettle has a five-year warranty.", "id": 7}])

    [hit] = ask(client, ASKED)["memory_used"]
    assert (hit["collection"], hit["id"]) == ("memory_raw", memory_id)
    assert (
        hit["payload"].items() >= {"user_id": "u", "persona_id": "default", "tags": ["pets"], "thread_id": "t"}.items()
    )
    assert "Biscuit" in sent(model)
    assert [hit["collection"] for hit in ask(client, "How long is the kettle guaranteed for?")["memory_used"]] == [
        "docs"
    ]
    assert "five-year" in sent(model)


def test_memory_survives_a_restart_and_never_crosses_users_or_personas(make_client):
    first = make_client()
    log(first, DOG)
    log(first, "My dog is called Rex.", vantage_id="gentle")
    first.stop()
    client = make_client()
    assert recall(client, ASKED) == [DOG]
    assert recall(client, ASKED, persona_id="gentle") == ["My dog is called Rex."]
    assert recall(client, ASKED, persona_id="dominant") == recall(client, ASKED, user_id="v") == []


def test_the_assistant_cards_and_repeats_of_the_question_do_not_crowd_out_the_fact(client):
    log(client, DOG)
    log(client, "Your dog's name is unknown to me.", source="frontend/chat:assistant")
    log(client, "I do not know your dog's name.", source="mobile/chat:assistant")
    post(client, "/cards/u", kind="note", text="The name of my dog")
    for _ in range(30):
        append(client.engine.stores, ASKED)
    assert used(ask(client, ASKED.lower())) == [DOG]


def test_earlier_questions_do_not_crowd_out_the_corpus(client):
    for word in ("exactly", "again", "please", "now", "then", "really"):
        log(client, f"How long is the kettle warranty, {word}?")
    post(client, "/corpus/docs", documents=[{"text": "Kettles are covered for five years."}])
    found = used(ask(client, "How long is the kettle warranty?"))
    assert len(found) == 5
    assert "Kettles are covered for five years." in found


def test_log_takes_its_older_forms(client):
    assert post(client, "/log", text=" \n") == {"status": "empty"}
    memory_id = post(client, "/log", input=DOG, user_id="anon", tags="a, b", unknown=1)["id"]
    payload = points_of(client.engine.stores)[memory_id]
    assert (payload["user_id"], payload["source"], payload["tags"]) == ("anon", "frontend", ["a", "b"])
    assert client.post("/log", json={"user_id": "u", "text": "x", "source": "memory_card"}).status_code == 422


def test_a_full_name_becomes_a_card_and_not_a_memory(client, model):
    log(client, "FULL_NAME: Ada Quill", source="frontend/identity")
    assert ask(client, "What is my name?")["memory_used"] == []
    assert "Ada Quill" in model.requests[-1].messages[0]["content"]
    assert ok(client.get("/user/u/export"))["messages"] == []


@pytest.mark.parametrize(
    ("settings", "searched"),
    [
        ({}, ["kb_a", "kb_b", "notes"]),
        ({"rag_corpus_denylist": "kb_b, notes"}, ["kb_a"]),
        ({"rag_corpus_prefix_allow": "kb_", "rag_corpus_denylist": "kb_a"}, ["kb_b"]),
    ],
)
def test_the_deny_list_and_prefix_choose_the_corpus(qdrant, make_client, settings, searched):
    client = make_client(policy_mode="off", **settings)
    log(client, DOG)
    for name in ("kb_a", "kb_b", "notes", "persona_exemplars"):
        post(client, f"/corpus/{name}", documents=[{"text": f"A dog's name in {name}"}])
    assert sorted(hit["collection"] for hit in post(client, "/retrieve", query=ASKED)["results"]) == searched
    for name in {"kb_a", "kb_b", "notes", "persona_exemplars", "memory_raw"} - set(searched):
        assert client.post("/retrieve", json={"query": ASKED, "collection": name}).status_code == 403


def test_the_corpus_routes_refuse_what_they_cannot_take(client):
    def status(name, document):
        return client.post(f"/corpus/{name}", json={"documents": [document]}).status_code

    assert status("memory_raw", {"text": "x"}) == status("Memory_Raw", {"text": "x"}) == 403
    assert (
        status(".hidden", {"text": "x"})
        == status("docs", {"text": " "})
        == status("sd_prototypes", {"text": "x"})
        == 422
    )
    assert client.post("/retrieve", json={"query": "x", "collection": "absent"}).status_code == 404


def test_an_alias_of_personal_memory_is_no_corpus(qdrant, client):
    log(client, DOG)
    assert recall(client, ASKED) == [DOG]
    alias = models.CreateAlias(collection_name="memory_raw", alias_name="current")
    qdrant.update_collection_aliases([models.CreateAliasOperation(create_alias=alias)])
    assert client.post("/retrieve", json={"query": ASKED, "collection": "current"}).status_code == 404
    assert client.post("/corpus/current", json={"documents": [{"text": "x"}]}).status_code == 403


def test_the_default_threshold_finds_facts_asked_for_in_other_words(engine):
    """The 30 pairs are model-written. All the facts are one user's, so each has to beat the other 29."""
    pairs = [pair for _, pair in read_json_lines(Path(__file__).with_name("recall_pairs.jsonl"))]
    for fact, _ in pairs:
        append(engine.stores, fact)
    found = sum(fact in [hit.text for hit in engine.memory.search_memory(U, asked, 5)] for fact, asked in pairs)
    print(f"found {found} of {len(pairs)}")
    assert found >= 27


def test_an_overlay_styles_one_reply(client, model):
    ask(
        client,
        "Hello",
        overlay={"name": "Coach", "traits": {"energy": 10, "formality": "2", "depth": 5, "humor": None}},
    )
    assert 'Use the style "Coach" for this reply: be casual; very energetic.' in sent(model)
    ask(client, "Hello again")
    assert "Coach" not in sent(model)


def test_the_explanation_tells_the_pause_before_the_message_just_logged_and_a_shift_of_format(client):
    assert ok(client.get("/temporal/u"))["bucket"] == "unknown"
    append(client.engine.stores, "Use bullet points", now=datetime.now(UTC) - timedelta(days=2))
    append(client.engine.stores, "Certainly.", source="frontend/chat:assistant")
    assert ok(client.get("/temporal/u"))["bucket"] == "days_gap"
    log(client, message := "Explain Python in prose")

    explanation = ask(client, message)["meta_explanation"]
    assert explanation["query_tags"] == ["format:prose", "intent:explain", "topic:programming"]
    assert explanation["temporal"]["bucket"] == "days_gap"
    assert explanation["consistency"] == {
        "historical_format": "skeleton",
        "current_request_format": "prose",
        "format_shift": True,
    }
    assert ok(client.get("/temporal/u"))["bucket"] == "very_recent"
    assert ok(client.get("/temporal/u", params={"persona_id": "gentle"}))["bucket"] == "unknown"


def test_retrieval_makes_three_indexed_queries_however_much_is_stored(engine):
    for number in range(40):
        append(engine.stores, f"Fact number {number}")
    query = Query(scope=U, text="Fact", now=datetime.now(UTC))
    engine.stores.outbox.close()
    engine.memory.retrieve(query)
    made = []
    sa.event.listen(engine.stores.db.engine, "before_cursor_execute", lambda *call: made.append(call[2:4]))
    engine.memory.retrieve(query)
    queries = [call for call in made if "rag_collections" not in call[0]]
    assert len(queries) == 3
    with engine.stores.db.read() as connection:
        plans = [connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {text}", values).all() for text, values in queries]
    steps = [step[-1] for plan in plans for step in plan]
    assert [step for step in steps if "TEMP B-TREE" in step or step.startswith(("SCAN rag_", "SCAN chat_"))] == []


payloads = st.dictionaries(
    st.sampled_from(["tags", "user_tags", "feedback"]),
    st.none()
    | st.text(max_size=1)
    | st.lists(st.sampled_from(["a", "b", "c", "d", 1]))
    | st.dictionaries(
        st.sampled_from(["positive_signals", "negative_signals"]), st.integers() | st.floats() | st.text()
    ),
)
weights = st.dictionaries(st.sampled_from("abcd"), st.floats(-1, 1))


@given(payloads, weights, weights)
def test_nudges_are_bounded_whatever_a_payload_holds(payload, gravity, desire):
    score = score_personal_hit(0.5, payload, Leanings(list("abcd"), gravity, desire))
    assert 0.5 - 0.2401 <= score <= 0.5 + 0.3001


def test_each_nudge_moves_the_score_its_own_way():
    def score(payload=(), **leanings):
        return score_personal_hit(0.5, {"tags": ["a"], **dict(payload)}, Leanings(**leanings))

    assert score() == 0.5
    assert min(score({"feedback": {"positive_signals": 1}}), score(query_tags=["a"]), score(gravity={"a": 1})) > 0.5
    assert max(score({"feedback": {"negative_signals": 1}}), score(desire={"a": -1})) < 0.5
