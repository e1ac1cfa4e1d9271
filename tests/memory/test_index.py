"""One suite for embedded Qdrant, the server adapter in the client's local mode, and a server if QDRANT_URL is set."""

import uuid
from contextlib import closing

import numpy as np
import pytest

from rag_engine.policy.schemas import Scope
from rag_engine.settings import load_settings
from rag_engine.storage import chat_memory, shard
from rag_engine.storage.index import PAGE, Point, Space, is_any, lacks_words
from rag_engine.storage.index_embedded import EmbeddedIndex, FolderInUse
from rag_engine.storage.index_server import ServerIndex, connect_server
from rag_engine.storage.words import document_words, query_words

A, B, C = (str(uuid.UUID(int=n)) for n in (1, 2, 3))
EAST, NORTH = [1.0, 0.0], [0.0, 1.0]


@pytest.fixture(params=["embedded", "local mode", "server"])
def index(request, tmp_path):
    if request.param == "embedded":
        opened = EmbeddedIndex(tmp_path / "qdrant")
    elif request.param == "local mode":
        opened = ServerIndex(request.getfixturevalue("qdrant"))
    else:
        opened = connect_server(load_settings(qdrant_url=request.getfixturevalue("qdrant_url")))
    with closing(opened):
        yield opened


@pytest.fixture
def name(index):
    made = f"test_{uuid.uuid4().hex}"
    index.create(made, 2, chat_memory.MEMORY_KEYS)
    yield made
    index.drop(made)


def test_a_collection_is_made_once_and_can_be_dropped(index, name):
    index.upsert(name, [Point(A, {}, EAST)])
    index.create(name, 2, chat_memory.MEMORY_KEYS)
    assert name in index.names()
    assert index.spaces(name) == (Space("", 2, "Cosine"),)
    assert len(index.get(name, [A])) == 1
    index.drop(name)
    assert name not in index.names()
    assert index.spaces(name) is None


def test_search_is_best_first_and_never_finds_a_point_with_no_vector(index, name):
    index.upsert(name, [Point(A, {"n": 1}, NORTH), Point("7", {"n": 2}, EAST), Point(C, {"n": 3})])
    hits = index.search(name, [0.8, 0.6], 10)
    assert [(hit.id, round(hit.score, 3), hit.payload["n"]) for hit in hits] == [("7", 0.8, 2), (A, 0.6, 1)]
    assert [point.payload for point in index.get(name, [C, B])] == [{"n": 3}]


def test_a_fused_search_keeps_to_its_filter_and_words_can_be_set_later(index, name):
    index.upsert(name, [Point(str(n), {"user_id": "u"}, [1.0, n / 10]) for n in range(20)])
    index.upsert(name, [Point(A, {"user_id": "v"}, EAST, words=document_words("a zebra"))])
    assert index.count(name, lacks_words()) == 20
    index.set_words(name, {"19": document_words("zebras")})
    index.scrub(name)
    hits = index.search(name, EAST, 2, {"must": [is_any("user_id", ["u"])]}, words=query_words("zebra"))
    assert {hit.id: len(hit.vector) for hit in hits} == {"0": 2, "19": 2}


def test_a_patch_keeps_the_vector_and_other_keys_and_a_missing_point_is_no_error(index, name):
    index.upsert(name, [Point(A, {"kept": 1, "changed": {"old": 1}}, EAST)])
    index.patch(name, A, {"changed": {"new": 2}})
    index.patch(name, B, {"changed": 3})
    index.delete(name, [C])
    assert [hit.payload for hit in index.search(name, EAST, 10)] == [{"kept": 1, "changed": {"new": 2}}]


def test_scroll_goes_through_every_page(index, name):
    index.upsert(name, [Point(str(n), {}, EAST) for n in range(PAGE + 5)])
    index.delete(name, ["0"])
    assert sorted(int(point.id) for point in index.scroll(name)) == list(range(1, PAGE + 5))


def test_the_scope_filter_agrees_with_the_rule_for_payloads(index, name):
    values = ["absent", None, "", "default", "x"]
    payloads = [
        {key: value for key, value in {"user_id": user, "persona_id": a, "vantage_id": b}.items() if value != "absent"}
        for user in ("u", "v", "absent")
        for a in values
        for b in values
    ]
    index.upsert(name, [Point(str(n), payload, EAST) for n, payload in enumerate(payloads)])
    for scope, count in ((Scope(user_id="u"), 17), (Scope(user_id="u", persona_id="x"), 8)):
        found = {int(hit.id) for hit in index.search(name, EAST, 100, chat_memory.in_scope(scope))}
        assert found == {n for n, payload in enumerate(payloads) if chat_memory.belongs_to(payload, scope)}
        assert len(found) == count


def test_a_second_holder_of_a_folder_is_told_what_to_do(tmp_path):
    with closing(EmbeddedIndex(tmp_path)), pytest.raises(FolderInUse, match=r"another process holds .* QDRANT_URL"):
        EmbeddedIndex(tmp_path)
    EmbeddedIndex(tmp_path).close()


def test_the_search_graph_is_built_aside_and_writes_made_meanwhile_survive(tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "UNINDEXED_POINTS", 500)
    # Long vectors, so that few points pass Qdrant's own threshold for a graph.
    rows = np.random.default_rng(0).normal(size=(702, 4096)).tolist()
    with closing(EmbeddedIndex(tmp_path)) as index:
        index.create("c", 4096, ())
        monkeypatch.setattr(shard, "CHECK_EVERY", 700)
        index.upsert("c", [Point(str(n), {}, rows[n], words=document_words(f"word {n}")) for n in range(700)])
        index.upsert("c", [Point("700", {}, rows[700])])
        index.delete("c", ["0"])
        index.settle()
        with index._shard("c").use() as live:
            assert live.info().indexed_vectors_count >= 2 * 699
    with closing(EmbeddedIndex(tmp_path)) as index:
        assert sorted(int(point.id) for point in index.scroll("c")) == list(range(1, 701))
        assert index.search("c", rows[700], 1)[0].id == "700"
    assert len([path for path in (tmp_path / "c").iterdir() if path.is_dir()]) == 1
