from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_engine.errors import FileError, ModelError
from rag_engine.llm.reader import LocalReader
from rag_engine.policy.sd.scores import ReaderContext
from training import reader_rows


def test_scores_do_not_depend_on_what_else_is_read(reader):
    texts = [[f"No, it is {number}.", "Check again."] for number in range(6)]
    situation = ReaderContext("What is two and two?", "Four.")
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda sentences: reader.score(sentences, situation), texts))
    assert together[4] == LocalReader().score(texts[4], situation)


def test_the_work_of_reading_is_bounded_however_long_the_message(mocker):
    encoded = mocker.spy(LocalReader, "_logits")
    LocalReader().score([f"Item {n} is on shelf {n % 7}." for n in range(3000)], ReaderContext())
    assert 600 < sum(len(call.args[1].ids) for call in encoded.call_args_list) < 1000


def test_missing_weights_are_named(tmp_path):
    with pytest.raises(ModelError, match=r"reader\.onnx are missing"):
        LocalReader(tmp_path)


def test_the_training_rows_give_their_marks_and_leave_unsure_labels_out(tmp_path, monkeypatch):
    assert sum(1 for _ in reader_rows.written_rows()) > 20_000
    monkeypatch.setattr(reader_rows, "ROWS", tmp_path)
    (tmp_path / "a.jsonl").write_text('{"lang":"en","m":"Do it ⟦or else⟧.","y":"threat ?rude"}\n', encoding="utf-8")
    [row] = reader_rows.written_rows()
    assert [row.message[start:end] for start, end in row.marks["pressure"]] == ["or else"]
    assert (row.labels["threat"], row.labels["harm"], "rude" in row.labels) == (1, 0, False)

    (tmp_path / "b.jsonl").write_text('\n{"lang":"en","m":"Hi","y":"thraet"}\n', encoding="utf-8")
    with pytest.raises(FileError, match=r"b\.jsonl:2: .*no label thraet"):
        list(reader_rows.written_rows())
