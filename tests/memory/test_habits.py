"""Tags, gravity, vb_desire and the time since the last message."""

from datetime import UTC, datetime, timedelta

import pytest

from rag_engine.memory import gravity, vb_desire
from rag_engine.memory.temporal import pause_since
from rag_engine.storage.tagging import Tagger
from tests.memory.helpers import log, ok, post
from tests.support.chat import ask, sent


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("Summarise it in bullet points", ["format:skeleton", "intent:summarize"]),
        ("Don’t use bullet points", ["format:prose"]),
        ("Maybe I'm lazy, but why?", ["vb_fiction:mentalistic_term", "vb_relation:contrast", "vb_stance:hedged"]),
        (
            "Could you COMPARE these theories?",
            ["intent:compare", "vb_desire:explicit_request", "vb_ontology:high_abstraction"],
        ),
        ("The butter and the prosecco", []),
    ],
)
def test_tags_come_from_whole_words(text, tags):
    assert Tagger().tags(text) == tags


def test_the_source_counts_as_user_only_when_normalised():
    text, tag = "Please help", ["vb_desire:explicit_request"]
    assert Tagger().tags(text, "frontend/chat:user") == []
    assert Tagger(normalize_source=True).tags(text, "frontend/chat:user") == Tagger().tags(text, "user") == tag
    assert Tagger(normalize_source=True).tags(text, "frontend/chat:assistant") == []


def test_normalising_leaves_the_stored_source(make_client):
    client = make_client(policy_mode="off", vb_tag_source_normalize="yes", vb_tag_topics="bees, systems=c++|rust")
    log(client, "Please show C++ for my Python bees")
    [row] = ok(client.get("/user/u/export"))["messages"]
    assert row["source"] == "frontend/chat:user"
    assert row["tags"] == ["topic:bees", "topic:systems", "vb_desire:explicit_request"]


def test_gravity_weighs_its_three_parts():
    old = [{"tags": ["old"], "feedback": {"negative_signals": 3}}] + [{"tags": ["old"]}] * 399
    weights = gravity.compute_weights(old + [{"tags": ["new"]}] * 200, [(["wished"], 0.8)])
    assert weights == pytest.approx({"old": 0.55 - 0.30 * 3 / 4, "new": 0.55 / 2 + 0.15, "wished": 0.55 * 0.8})


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("ab", (0, "aligned")),
        ("z", (0.3, "mild_escape")),
        ("axz", (0.5, "strong_escape")),
        ("xy", (1, "disconnected")),
    ],
)
def test_misalignment_is_the_share_of_known_tags_with_no_pull(tags, expected):
    assert gravity.misalignment(tags, {"a": 0.5, "b": 0.1, "x": 0, "y": -0.2}) == expected
    assert gravity.misalignment(tags, {}) == (0, "no_gravity")


def test_desire_keeps_the_top_five_of_a_family():
    memories = [{"tags": [f"topic:t{n}"], "feedback": {"positive_signals": 1}} for n in range(7) for _ in range(n + 1)]
    rows = vb_desire.compute_profile(memories)["request_patterns"]["by_topic"]
    assert [row["key"] for row in rows] == ["t6", "t5", "t4", "t3", "t2"]
    assert rows[0] == {"key": "t6", "count": 7, "positive_feedback": 7, "negative_feedback": 0, "score": 7 / 9}


def test_rebuilt_profiles_are_one_card_each_and_reach_the_turn(client, model):
    for number in range(6):
        log(client, f"Give me an outline of chapter {number}")
    post(client, "/memory_feedback", memory_id=(disliked := log(client, "In prose")), signal="negative")
    post(client, "/memory_feedback", memory_id=disliked, signal="negative")
    log(client, "Compare them", persona_id="gentle")
    for _ in range(2):
        weights = post(client, "/gravity/rebuild")["weights"]
        card = post(client, "/vb_desire/rebuild")["card"]
    assert weights.keys() == {"format:skeleton", "format:prose"}
    assert weights["format:prose"] < 0 < weights["format:skeleton"]
    assert [(row["key"], row["score"]) for row in card["request_patterns"]["by_format"]] == [
        ("skeleton", 0),
        ("prose", -2 / 3),
    ]
    assert [item["source"] for item in ok(client.get("/cards/u"))["items"]] == ["vb_desire_daemon", "gravity_daemon"]

    assert ask(client, "An outline")["meta_explanation"]["gravity"] == {"misalignment": 0, "label": "aligned"}
    assert "outranks habit" not in sent(model)
    assert ask(client, "Now a paragraph")["meta_explanation"]["gravity"]["label"] == "disconnected"
    assert "outranks habit" in sent(model)


def test_pauses_fall_in_their_buckets():
    now = datetime.now(UTC)
    buckets = [pause_since(now - timedelta(seconds=gap), now).bucket for gap in (-5, 299, 300, 3600, 86_400, 604_800)]
    assert buckets == ["very_recent", "very_recent", "recent", "same_day", "days_gap", "long_gap"]
