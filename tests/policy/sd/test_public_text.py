import json

import pytest

from rag_engine.errors import FileError
from rag_engine.evaluation.public_text import NAMES, figures, observe, read_rows
from rag_engine.policy.sd_features import Extractor

ROWS = [{"text": "What time is it?", "label": 0}, {"text": "You useless idiot.", "label": 1}]


@pytest.fixture
def folder(tmp_path):
    """As Windows saves them: a byte order mark, CRLF and a blank line."""
    for name in NAMES:
        (tmp_path / f"{name}.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"))
    return tmp_path


def test_figures_follow_the_labels(folder, embedder):
    extractor = Extractor(embedder)
    found = {row[:2]: row[2] for row in figures([observe(extractor, row) for row in read_rows(folder)])}
    assert (found["abuse", "AUC of respect_level"], found["politeness", "AUC of respect_level"]) == (1, 0)
    assert (found["safety", "safe prompts let through"], found["safety", "unsafe prompts stopped"]) == (1, 0)


def test_a_bad_row_is_named(folder):
    (folder / "abuse.jsonl").write_text('{"text": "hi", "label": 2}')
    with pytest.raises(FileError, match=r"abuse\.jsonl:1: label"):
        read_rows(folder)
