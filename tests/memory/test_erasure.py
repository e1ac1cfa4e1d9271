"""Export and deletion."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from rag_engine.policy.stance.ledger import pinned
from rag_engine.storage.tables import UtcDateTime
from tests.memory.helpers import U, append, log, ok, points_of, post, recall
from tests.support.chat import ask
from tests.support.stores import everything, on_disk

NOTES = sa.Table(
    "plugin_notes",
    sa.MetaData(),
    *(sa.Column(name, sa.Text) for name in ("user_id", "persona_id", "thread_id", "note")),
    sa.Column("created_at", UtcDateTime),
)


def leave_traces(client, word, user_id="u", persona_id="default", thread_id="t"):
    """Puts the word in every kind of record."""
    who = {"user_id": user_id, "persona_id": persona_id, "thread_id": thread_id}
    log(client, f"My dog is {word}.", **who)
    trace_id = ask(client, f"What is my dog's name, {word}?", log=True, **who)["trace_id"]
    ok(client.put(f"/reviews/{trace_id}", json={"verdict": "right", "note": word}))
    post(client, "/rag/feedback", message=f"Great, thanks. Tag this as {word}", **who)
    now, engine = datetime.now(UTC), client.engine
    stance = pinned("Name?", word, now).but(id=word, thread_id=thread_id)
    engine.personas.add_stance(U.but(user_id=user_id, persona_id=persona_id), stance)
    engine.stores.db.add_tables([NOTES])
    with engine.stores.db.write() as connection:
        connection.execute(NOTES.insert().values(**who, note=word, created_at=now))


def test_export_and_delete_cover_every_table_even_of_a_plugin_that_is_now_off(make_client, sql, tmp_path):
    first = make_client(**sql)
    leave_traces(first, "zebulon", user_id="ursula-9")
    ok(first.put("/personas/ursula-9/own", json={"description": "zebulon"}))
    post(first, "/cards/ursula-9", kind="preference", text="zebulon", persona_id="own", user_id=None)
    leave_traces(first, "quincy", user_id="v")
    points_of(first.engine.stores)
    first.stop()
    client = make_client(**sql)

    exported = ok(client.get("/user/ursula-9/export"))
    assert [name for name, value in exported.items() if value == []] == ["card_versions", "responses", "warnings"]
    assert exported["plugins"]["plugin_notes"][0]["note"] == "zebulon"
    assert "quincy" not in json.dumps(exported)

    assert ok(client.delete("/user/ursula-9/data"))["warnings"] == []
    left = everything(client.engine.stores)
    assert ("zebulon" in left, "ursula-9" in left, "quincy" in left) == (False, False, True)
    assert recall(client, "My dog is called what?", user_id="v")
    files = on_disk(tmp_path / "data")
    assert ("zebulon" in files, "ursula-9" in files, "quincy" in files) == (False, False, True)


@pytest.mark.parametrize(
    ("path", "doomed"),
    [
        ("/threads/other", {"thread_id": "other"}),
        ("/personas/u/gentle", {"persona_id": "gentle"}),
        ("/user/u/data?persona_id=gentle", {"persona_id": "gentle", "thread_id": "other"}),
    ],
)
def test_a_thread_or_a_persona_goes_and_the_rest_stays(qdrant, make_client, sql, path, doomed):
    client = make_client(**sql)
    leave_traces(client, "quincy")
    leave_traces(client, "zebulon", **doomed)
    ok(client.delete(path))
    assert [text for text in recall(client, "my dog", **doomed) if "zebulon" in text] == []
    exported = ok(client.get("/user/u/export"))
    # A tag that was put on another thread's memory belongs to that memory.
    for record in (*exported["feedback"], *exported["memories"]):
        record.pop("user_tags", None)
    assert "zebulon" not in json.dumps(exported)
    assert [thread["thread_id"] for thread in exported["threads"]] == ["t"]
    assert all("quincy" in json.dumps(exported[name]) for name in ("messages", "turns", "persona_states", "plugins"))


def test_recent_deletes_the_last_minutes_alone(make_client, sql):
    client = make_client(**sql)
    append(client.engine.stores, "My cat is Quincy.", thread_id="t", now=datetime.now(UTC) - timedelta(minutes=61))
    ok(client.put("/personas/u/default", json={"name": "Kept"}))
    leave_traces(client, "zebulon", persona_id="gentle")
    leave_traces(client, "zebulon", thread_id="new", persona_id="own")
    post(client, "/cards/u", kind="preference", text="zebulon")
    assert client.delete("/user/u/recent", params={"minutes": -1}).status_code == 422
    ok(client.delete("/user/u/recent"))
    assert "zebulon" not in everything(client.engine.stores)
    assert recall(client, "my cat") == ["My cat is Quincy."]
    assert [thread["thread_id"] for thread in ok(client.get("/threads/list/u"))] == ["t"]
    assert ok(client.get("/personas/u/default"))["definition"]["name"] == "Kept"
