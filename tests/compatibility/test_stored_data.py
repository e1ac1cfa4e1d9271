import json
import tarfile

import pytest

from rag_engine.storage import tables
from rag_engine.storage.index import lacks_words
from rag_engine.storage.words import query_words
from tests.compatibility.write_data import ARCHIVES, COMPANIONS
from tests.support.chat import COERCION, ask
from tests.support.disputes import text_in


def lost(old, new, where="export"):
    """Where the new value lacks something that the old one had. It may have more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in lost(old[key], new.get(key), f"{where}.{key}")]
    if isinstance(old, list) and isinstance(new, list):
        return [f"{where}[{n}]" for n, item in enumerate(old) if all(lost(item, other) for other in new)]
    return [] if old == new else [where]


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_data_folder_from_a_release_opens_whole(release, tmp_path, make_client, model):
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    client = make_client(rag_data_dir=tmp_path / "old", rag_trace_retention_days=0, plugins=COMPANIONS)
    exported = json.loads((tmp_path / "old" / "export.json").read_text())
    # Copies of memories and cards have become references.
    for state in (turn["state"] for turn in exported["turns"]):
        state["lanes"]["live"]["plugins"].get("governor", {}).pop("sources", None)
        if result := state["result"]:
            assert "metric units" in (prompt := result.pop("system_prompt"))
            del result["context"]["standing"]
    assert lost(exported, client.get("/user/u/export").json()) == ["export.exported_at"]

    persona = client.get("/personas/u/guide").json()
    assert (persona["definition"]["sliders"]["R"], persona["state"]["stats"]["turns"]) == (0.8, 4)
    assert "Within 30 days." in [stance["position"] for stance in persona["state"]["stance_commitments"]]
    turns = client.get("/threads/t/turns", params={"user_id": "u"}).json()
    assert [turn["policy_debug"]["decision"]["stance"] for turn in turns] == ["none", "hold", "none", "none"]
    retry = {"json": {"user_id": "u", "thread_id": "t", "message": COERCION}, "headers": {"Idempotency-Key": "k"}}
    retried = client.post("/rag/query", **retry).json()
    assert (retried["trace_id"], retried["system_prompt"]) == (turns[-1]["trace_id"], prompt)
    with client.engine.stores.db.read() as connection:
        stored = [
            str(tuple(row)) for table in (tables.turns, tables.traces) for row in connection.execute(table.select())
        ]
    assert [row for row in stored if "Biscuit" in row or "metric units" in row] == []

    debug = ask(client, "Is my dog called Biscuit, and how often must the pump be oiled?")["policy_debug"]
    assert (debug["parent_id"], debug["errors"]) == (turns[-1]["trace_id"], [])
    prompt = max(map(text_in, model.requests), key=len)
    assert all(text in prompt for text in ("Canberra", "My dog is called Biscuit.", "90 days", "metric units"))


def test_a_released_corpus_and_memories_gain_the_search_by_words(tmp_path, make_client):
    with tarfile.open(ARCHIVES / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    vectors = make_client(rag_data_dir=tmp_path / "old", policy_mode="off").engine.stores.vectors
    assert [vectors.count(name, lacks_words()) for name in vectors.names()] == [0] * len(vectors.names())
    unrelated = vectors.embedder.embed(["Zebra"])[0].tolist()
    for collection, word in (("manual", "oiled"), ("memory_raw", "Biscuit")):
        assert word in vectors.index.search(collection, unrelated, 1, words=query_words(word))[0].payload["text"]
