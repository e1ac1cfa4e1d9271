import numpy as np
import pytest

from rag_engine.errors import ModelError
from rag_engine.llm.entailment import LocalEntailment

PREMISE = "The dog chased the cat up a tree."


def test_it_tells_contradiction_entailment_and_neither(entailment):
    hypotheses = ["The dog slept all day.", "An animal was chased.", "The cat belongs to a baker."]
    rows = entailment.judge([(PREMISE, hypothesis) for hypothesis in hypotheses])
    assert rows.argmax(axis=1).tolist() == [0, 1, 2]
    assert np.allclose(rows.sum(axis=1), 1, atol=1e-5)


def test_it_reads_word_order(entailment):
    same, swapped = entailment.judge([(PREMISE, "The dog chased the cat."), (PREMISE, "The cat chased the dog.")])
    assert same[1] > 0.9 > swapped[1]


def test_any_text_gets_a_row(entailment):
    assert entailment.judge([("", ""), ("word " * 9000, "\ud800 ☃")]).shape == (2, 3)
    assert entailment.judge([]).shape == (0, 3)


def test_nothing_is_fetched_until_first_use_and_a_failure_names_the_model(tmp_path, mocker):
    download = mocker.patch("huggingface_hub.snapshot_download", side_effect=OSError("no network"))
    model = LocalEntailment(tmp_path)
    assert not download.called
    with pytest.raises(ModelError, match=r"nli-deberta.*no network"):
        model.judge([("a", "b")])


def test_a_conversion_that_is_cut_short_leaves_no_model(tmp_path, mocker):
    def fills_the_disk(_source, target):
        target.write_bytes(b"half")
        raise OSError("disk full")

    mocker.patch("rag_engine.llm.deberta.write_graph", fills_the_disk)
    with pytest.raises(ModelError, match="disk full"):
        LocalEntailment(tmp_path).judge([("a", "b")])
    assert not list(tmp_path.rglob("*.onnx"))
