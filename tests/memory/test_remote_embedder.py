from contextlib import closing

import pytest

from rag_engine.errors import SettingsError, StoreUnavailable
from rag_engine.llm.remote_embedder import MAX_BYTES, RemoteEmbedder
from rag_engine.settings import load_settings
from rag_engine.storage.index import Point
from rag_engine.storage.memory_parts import PART_CHARS
from rag_engine.storage.reindex import SPOOL_SUFFIX, recreate
from tests.memory.helpers import append, log, points_of, post, recall, run
from tests.support.chat import ask
from tests.support.upstream import Upstream


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def remote(upstream):
    return {
        "openai_base_url": upstream.url,
        "chat_model": "m",
        "embed_model": "text-embedding-3-large",
        "model_retries": 0,
    }


def embedded(upstream):
    return [
        text for request in upstream.requests if request.path.endswith("/embeddings") for text in request.json["input"]
    ]


def test_each_text_is_embedded_once_and_a_long_one_is_split(make_client, upstream, remote):
    client = make_client(**remote)
    post(client, "/corpus/docs", documents=[{"text": "A passage"}])
    memory_id = log(client, "A question")
    log(client, "é" * 50_000)
    ask(client, "A question")
    post(client, "/memory_feedback", memory_id=memory_id, signal="positive")
    assert recall(client, "A question", top_k=1) == ["A question"]
    points_of(client.engine.stores)
    assert sorted(embedded(upstream)) == sorted(
        ["A passage", "A question", "hello", *("é" * n for n in (PART_CHARS, 2_000, 4_000))]
    )


def test_the_end_of_a_long_text_counts(upstream, remote, opened):
    embedder = opened.enter_context(closing(RemoteEmbedder(load_settings(**remote))))
    start = "A sentence that goes on. " * 400
    first, second = embedder.embed([start + "The key is under the mat.", start + "The key is in the shed."])
    assert max(len(text.encode()) for text in embedded(upstream)) <= MAX_BYTES
    assert (first @ first, list(first) != list(second)) == (pytest.approx(1), True)


def test_an_embedder_that_fails_costs_memory_but_not_the_turn(make_client, upstream, remote):
    client = make_client(**remote)
    log(client, "A fact")
    assert recall(client, "A fact") == ["A fact"]
    upstream.dimensions = 3
    assert "text-embedding-3-large (EMBED_MODEL) gave no usable vectors" in ask(client, "Hello there")["warnings"][0]


def test_a_remote_model_with_no_server_names_the_settings(make_stores):
    with pytest.raises(SettingsError, match=r"EMBED_MODEL: .* needs OPENAI_BASE_URL"):
        make_stores(embed_model="text-embedding-3-large")


@pytest.mark.parametrize("dimensions", [8, 384])
def test_another_embedder_stops_the_start_and_recreating_loses_nothing(make_stores, upstream, remote, dimensions):
    upstream.dimensions = dimensions
    stores = make_stores(**remote)
    append(stores, "My dog is Biscuit.")
    stores.vectors.put("memory_raw", [Point("5", {"user_id": "u", "text": "Only in Qdrant"})], ["Only in Qdrant"])
    before = points_of(stores)
    stores.close()

    with pytest.raises(SettingsError, match=r"set EMBED_MODEL to text-embedding-3-large, or run .*reindex --recreate"):
        make_stores()
    assert run("migrate", "--dry-run").exit_code == 1
    run("reindex", "--recreate")
    stores = make_stores()
    assert points_of(stores) == before
    assert stores.vectors.search("memory_raw", "the name of my pet", 1)[0].payload["text"] == "My dog is Biscuit."


def test_recreating_that_is_cut_short_goes_on_from_its_file(make_stores, tmp_path, mocker):
    stores = make_stores()
    stores.vectors.put("memory_raw", [Point("5", {"text": "Only in Qdrant"})], ["Only in Qdrant"])
    failing = mocker.patch.object(stores.vectors, "put", side_effect=StoreUnavailable("down"))
    with pytest.raises(StoreUnavailable):
        list(recreate(stores, tmp_path))
    assert points_of(stores) == {}
    mocker.stop(failing)
    assert list(recreate(stores, tmp_path)) == [(1, 1)]
    assert points_of(stores) == {"5": {"text": "Only in Qdrant"}}
    assert not list(tmp_path.glob(f"*{SPOOL_SUFFIX}"))


def test_the_breakers_probe_asks_as_a_real_call_does(upstream, remote, opened, mocker):
    breaker = mocker.patch("rag_engine.llm.remote_embedder.Breaker")
    opened.enter_context(closing(RemoteEmbedder(load_settings(**remote))))
    (probe,) = breaker.call_args.args
    probe()
    assert upstream.requests[0].json["encoding_format"] == "float"
