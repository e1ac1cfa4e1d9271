from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rag_engine.errors import ModelError
from rag_engine.llm.embedder import LocalEmbedder, load_embedder, model_file


def test_rows_have_unit_length_and_follow_meaning(embedder):
    cat, kitten, tax = embedder.embed(["A cat sleeps.", "The kitten is napping.", "Quarterly tax returns are due."])
    assert np.linalg.norm(cat) == pytest.approx(1, abs=1e-5)
    assert cat @ kitten > cat @ tax + 0.3


def test_a_row_does_not_depend_on_its_neighbours_or_on_threads(embedder):
    texts = [f"Sentence number {n} " + "and more " * n for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: embedder.embed([text])[0], texts))
    assert np.array_equal(alone, LocalEmbedder().embed(texts))


def test_a_caller_cannot_spoil_the_cache(embedder):
    embedder.embed(["mine"])[0][:] = 0
    assert embedder.embed(["mine"]).any()


def test_odd_input_is_embedded(embedder):
    assert embedder.embed([]).shape == (0, embedder.dimensions)
    assert np.isfinite(embedder.embed(["", "word " * 50_000])).all()
    assert embedder.count_tokens(["one two", "three"]) == 7


def test_the_process_has_one_embedder():
    assert load_embedder() is load_embedder()


def test_a_failed_download_says_what_to_do(mocker):
    mocker.patch("huggingface_hub.hf_hub_download", side_effect=OSError)
    with pytest.raises(ModelError, match=r"cannot download .*the embedder.* HF_HOME"):
        model_file("not-cached.bin")
