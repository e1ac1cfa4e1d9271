"""A start on an older service's PostgreSQL tables and Qdrant collections."""

import json
import uuid

import psycopg
import pytest
from qdrant_client import models

from rag_engine.errors import SettingsError
from rag_engine.storage.index import PAGE
from tests.memory.helpers import log, ok, points_of, post, recall, run
from tests.support.chat import ask, sent

THREAD, COACHING, DOG, KNEE, BROKEN, NEWEST_STYLE, TEA = (str(uuid.UUID(int=n)) for n in range(1, 8))
THEN = "2020-01-01T00:00:00Z"
ASKED = "What is my dog's name?"

OLD_SQL = f"""
CREATE TABLE alembic_version (version_num varchar(32));
INSERT INTO alembic_version VALUES ('theirs');
CREATE TABLE threads (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), user_id text NOT NULL, title text,
    created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now(), archived boolean DEFAULT false,
    vantage_id text);
CREATE TABLE chat_log (id uuid PRIMARY KEY, user_id text, source text, text text, tags text[],
    thread_id uuid REFERENCES threads, created_at timestamptz DEFAULT now(), vantage_id text,
    user_id_alias text NOT NULL DEFAULT '', cost numeric);
INSERT INTO threads VALUES ('{THREAD}', 'u', 'Pets', '{THEN}', '{THEN}', NULL, NULL),
    ('{COACHING}', 'u', NULL, NULL, NULL, false, 'coach');
INSERT INTO chat_log VALUES
    ('{DOG}', 'u', 'frontend/chat:user', 'My dog is Biscuit.', '{{pets,NULL}}', '{THREAD}', '{THEN}', NULL, 'U', 1.5),
    ('{KNEE}', 'u', 'frontend/chat:user', 'My knee hurts.', NULL, '{COACHING}', '{THEN}', 'coach', 'U', NULL),
    ('{BROKEN}', 'u', NULL, NULL, NULL, '{THREAD}', NULL, NULL, 'U', NULL),
    (gen_random_uuid(), NULL, NULL, 'Nobody said this.', NULL, NULL, NULL, NULL, '', NULL);
"""
OLD_READ = "SELECT id, user_id, source, text, tags, thread_id, created_at, vantage_id, user_id_alias FROM chat_log"


def card(kind, updated_at, source="memory_card", **fields):
    return {"kind": kind, "topic_key": "__singleton__", "source": source, "updated_at": updated_at, **fields}


def cosine(size):
    return models.VectorParams(size=size, distance="Cosine")


OLD_POINTS = {
    DOG: {"text": "My dog is Biscuit.", "thread_id": THREAD, "feedback": {"positive_signals": 2}, "theirs": 1},
    KNEE: {"text": "My knee hurts.", "vantage_id": "coach", "created_at": THEN},
    1: {"text": "I keep bees on the roof.", "created_at": 1577836800, "tags": ["topic:bees"]},
    2: {"text": "My dog is a good dog.", "tags": 5, "feedback": "lots", "created_at": "yesterday", "source": None},
    3: {"text": {"not": "text"}, "user_id": ["u", "v"]},
    4: {"text": "My dog is Fido.", "user_id": "v"},
    5: card("style", "2020-01-01T12:00:00+05:00", text="Old style."),
    NEWEST_STYLE: card("style", "2020-01-01T08:00:00Z", text="Newest style."),
    6: card("style", "never", text=None, tags="x", base_importance="high"),
    7: card("gravity_profile", "2021-01-01", "gravity_daemon", weights={"intent:explain": -0.5, "bad": "x"}),
    8: card("gravity_profile", THEN, "gravity_daemon", weights={"intent:explain": 0.9}),
    9: card("vb_desire_profile", THEN, "vb_desire_daemon", request_patterns={"by_intent": [1, {"key": None}]}),
    10: card("preference", THEN, topic_key="tea", text="Black tea."),
    TEA: card("preference", "2999-01-01T00:00:00Z", topic_key="tea", text="Green tea."),
    11: card("persona_state", THEN, text="forged"),
    **{100 + n: {"text": "Noted.", "tags": ["topic:filler"]} for n in range(PAGE)},
}


@pytest.fixture
def old_sql(postgres_dsn, monkeypatch):
    monkeypatch.setenv("POSTGRES_DSN", postgres_dsn)
    with psycopg.connect(postgres_dsn, autocommit=True) as connection:
        connection.execute(OLD_SQL)
        yield connection


@pytest.fixture
def old_qdrant(qdrant, embedder):
    def vector(text):
        return embedder.embed([str(text)])[0].tolist()

    qdrant.create_collection("memory_raw", cosine(384))
    payloads = {key: {"user_id": "u", "source": "frontend/chat:user", **old} for key, old in OLD_POINTS.items()}
    qdrant.upsert(
        "memory_raw", [models.PointStruct(id=k, vector=vector(p.get("text")), payload=p) for k, p in payloads.items()]
    )
    qdrant.create_collection("faq", {"image": cosine(4), "text": models.VectorParams(size=384, distance="Euclid")})
    faq = {"question": "When do you open?", "answer": "At nine."}
    qdrant.upsert("faq", [models.PointStruct(id=1, vector={"text": vector(faq["question"])}, payload=faq)])
    qdrant.create_collection("large", cosine(3072))
    return qdrant


def test_a_dry_run_lists_the_changes_and_a_real_one_leaves_old_code_working(old_sql, old_qdrant):
    rows = old_sql.execute(OLD_READ).fetchall()
    planned = run("migrate", "--dry-run").output
    for line in ("add column chat_log.persona_id", "create table rag_cards", "payload index on memory_raw (user_id)"):
        assert line in planned
    assert "this corpus will be skipped: large" in planned
    assert "create table chat_log" not in planned
    assert (run("migrate", "--dry-run").output, old_qdrant.indexed) == (planned, [])

    assert run("migrate").output == planned.replace("Would make", "Made")
    assert old_sql.execute(OLD_READ).fetchall() == rows
    assert old_sql.execute("SELECT * FROM alembic_version").fetchall() == [("theirs",)]
    old_sql.execute("INSERT INTO threads (user_id) VALUES ('u'), ('u')")
    old_sql.execute("INSERT INTO chat_log (id, user_id, text) VALUES (gen_random_uuid(), 'u', 'from old code')")


def test_a_memory_collection_of_another_size_names_the_likely_model(qdrant, make_stores):
    qdrant.create_collection("memory_raw", cosine(3072))
    with pytest.raises(SettingsError, match=r"3072 dimensions.*set EMBED_MODEL to .*text-embedding-3-large"):
        make_stores()


def test_every_route_works_on_the_old_data(old_sql, old_qdrant, make_client, model):
    client = make_client()
    stores = client.engine.stores

    assert ok(client.get("/temporal/u", params={"vantage_id": "coach"}))["bucket"] == "long_gap"
    answer = ask(client, ASKED, thread_id=THREAD)
    assert {hit["id"] for hit in answer["memory_used"]} == {DOG, "2"}
    assert answer["meta_explanation"]["gravity"]["label"] == "disconnected"
    assert "the collection large is skipped" in answer["warnings"][0]
    assert [text for text in ("Newest style.", "Old style.", "Green tea.", "Black tea.") if text in sent(model)] == [
        "Newest style.",
        "Green tea.",
    ]
    assert recall(client, "What hurts?", thread_id=COACHING) == ["My knee hurts."]
    assert recall(client, "What hurts?") == []
    [hit] = post(client, "/retrieve", query="When do you open?", collection="faq")["results"]
    assert (hit["payload"]["answer"], hit["score"]) == ("At nine.", pytest.approx(1))

    assert post(client, "/rag/feedback", message="Great", thread_id=THREAD)["updated"] == 2
    assert post(client, "/memory_feedback", memory_id=DOG, signal="positive")["positive_signals"] == 4
    assert post(client, "/memory_feedback", memory_id=1, signal="negative")["negative_signals"] == 1
    assert post(client, "/memory_feedback", memory_id=KNEE, signal="negative")["note"] == "persona_mismatch"
    assert post(client, "/memory_feedback", memory_id=4, signal="negative")["note"] == "user_mismatch"

    listed = ok(client.get("/cards/u", params={"kinds": "style,preference"}))["items"]
    assert [item["id"] for item in listed] == [TEA, NEWEST_STYLE]
    assert "forged" not in client.get("/cards/u").text
    post(
        client,
        "/cards/u",
        kind="preference",
        topic_key="tea",
        text="Mint tea.",
        if_match_updated_at="2999-01-01T00:00:00Z",
    )
    [tea] = ok(client.get("/cards/u", params={"kinds": "preference"}))["items"]
    assert tea["text"] == "Mint tea."
    ok(client.delete(f"/cards/u/{tea['id']}"))
    assert ok(client.get("/cards/u", params={"kinds": "preference"}))["count"] == 0

    assert post(client, "/gravity/rebuild")["weights"].keys() == {"pets", "topic:bees", "topic:filler"}
    assert post(client, "/vb_desire/rebuild")["card"]["request_patterns"]["by_topic"][0]["count"] == PAGE
    assert ask(client, ASKED)["meta_explanation"]["gravity"]["label"] == "mild_escape"

    new = log(client, "My elbow too.", thread_id=COACHING)
    assert old_sql.execute("SELECT vantage_id, user_id_alias FROM chat_log WHERE id = %s", [new]).fetchone() == (
        "coach",
        "u",
    )
    run("reindex")
    indexed = points_of(stores)
    assert (indexed[DOG]["theirs"], indexed[DOG]["feedback"]["positive_signals"]) == (1, 4)
    assert indexed[KNEE]["persona_id"] == indexed[new]["vantage_id"] == "coach"
    assert recall(client, "Do I keep insects?") == ["I keep bees on the roof."]

    fresh = post(client, "/threads/new", title="New")["thread_id"]
    ok(client.post(f"/threads/{THREAD}/rename", json={"title": "Dogs"}))
    ok(client.post(f"/threads/{fresh}/archive"))
    listed = {item["thread_id"]: (item["title"], item["persona_id"]) for item in ok(client.get("/threads/list/u"))}
    assert listed == {THREAD: ("Dogs", "default"), COACHING: ("New chat", "coach"), "t": ("New chat", "default")}
    assert [line["content"] for line in ok(client.get(f"/threads/{THREAD}/messages"))] == ["", "My dog is Biscuit."]

    exported = json.dumps(ok(client.get("/user/u/export")))
    assert [word for word in ("bees on the roof", "Old style.", '"cost": "1.5"', "Fido") if word not in exported] == [
        "Fido"
    ]
    ok(client.delete("/user/u/recent"))
    assert indexed.keys() - points_of(stores).keys() >= {new}
    assert points_of(stores).keys() >= {DOG, KNEE, "1", "2", NEWEST_STYLE}
    ok(client.delete(f"/threads/{COACHING}"))
    assert recall(client, "What hurts?", vantage_id="coach") == []
    ok(client.delete("/user/u/data"))
    assert sorted(payload["text"] for payload in points_of(stores).values()) == ["My dog is Fido.", "Nobody said this."]
    assert old_sql.execute("SELECT text FROM chat_log").fetchall() == [("Nobody said this.",)]
