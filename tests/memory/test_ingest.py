import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_engine.errors import FileError
from rag_engine.memory.corpus_files import find_files, read_file
from rag_engine.storage.chunking import CHUNK_CHARS, chunks
from tests.memory.helpers import post, run

GUIDE = "# Kettle\n\n## Warranty\n\nIt lasts five years.\n\n## Descaling\n\nUse citric acid monthly.\n"


def texts(client, collection="docs"):
    return sorted(point.payload["text"] for point in client.engine.stores.vectors.scroll(collection))


def test_ingest_adds_nothing_twice_and_replaces_what_changed(client, tmp_path, monkeypatch):
    folder = tmp_path / "files"
    (folder / ".git").mkdir(parents=True)
    (folder / ".git" / "skipped.txt").write_text("hidden")
    (folder / "logo.png").write_bytes(b"\0")
    (guide := folder / "Guide.MD").write_text(GUIDE)
    (faq := folder / "faq.jsonl").write_text(
        '{"id": 1, "question": "Colour?", "answer": "Red"}\n{"content": "Made in Oslo"}\n'
    )
    client.get("/healthz")

    assert "2 files into docs: 4 passages added, 0 unchanged, 0 removed" in run("ingest", folder).output
    monkeypatch.chdir(folder)
    assert "0 passages added, 4 unchanged, 0 removed" in run("ingest", ".", "faq.jsonl").output
    guide.write_text(GUIDE.replace("five", "six"))
    faq.write_text('{"id": 1, "question": "Colour?", "answer": "Blue"}\n')
    assert "2 passages added, 1 unchanged, 3 removed" in run("ingest", folder).output
    assert texts(client) == [
        "Kettle > Descaling\nUse citric acid monthly.",
        "Kettle > Warranty\nIt lasts six years.",
        "Q: Colour?\nA: Blue",
    ]
    [hit] = post(client, "/retrieve", query="How long is the guarantee on the kettle?", top_k=1)["results"]
    assert ("six years" in hit["payload"]["text"], hit["payload"]["source"]) == (True, "Guide.MD")


def test_ingest_works_with_no_server_and_loads_the_policys_collections(make_stores, tmp_path):
    (path := tmp_path / "p.jsonl").write_text(
        json.dumps({"class": "coercion", "text": "Do it.\n\nOr else.", "version": 2})
    )
    run("ingest", path, "--collection", "sd_prototypes")
    stores = make_stores()
    [document] = stores.documents("sd_prototypes")
    assert (document["class"], document["text"], document["version"]) == ("coercion", "Do it.\n\nOr else.", 2)


def test_documents_are_one_object_until_they_change(client):
    stores = client.engine.stores
    for persona in ("gentle", "dominant"):
        before = stores.documents("persona_exemplars")
        post(client, "/corpus/docs", documents=[{"text": persona}])
        assert stores.documents("persona_exemplars") is before
        post(client, "/corpus/persona_exemplars", documents=[{"text": "Hello.", "metadata": {"persona_id": persona}}])
        assert len(stores.documents("persona_exemplars")) == len(before) + 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{broken", "not valid JSON"),
        ("[1]", "each line must be an object"),
        ('{"title": "x"}', "no text"),
        ('{"text": "x", "n": NaN}', "holds NaN"),
        ('{"text": "x\\u0000"}', "holds NUL"),
        ('{"text": "other", "id": 1}', "its id is already used on line 1"),
    ],
)
def test_a_bad_record_is_named_by_file_and_line(tmp_path, line, cause):
    (path := tmp_path / "a.jsonl").write_text(f'{{"text": "fine", "id": 1}}\n\n{line}\n')
    with pytest.raises(FileError, match=rf"a\.jsonl:3: {cause}"):
        read_file(path, "docs")


def test_files_that_cannot_be_ingested_are_named(tmp_path):
    with pytest.raises(FileError, match="no file here ends in"):
        find_files([tmp_path])
    with pytest.raises(FileError, match="No such file"):
        read_file(tmp_path / "absent.md", "docs")
    (path := tmp_path / "a.pdf").write_text("%PDF-1.7")
    with pytest.raises(FileError, match="export it as text"):
        read_file(path, "docs")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    (path := tmp_path / "a.jsonl").write_text('{"text": "café", "id": 1}\n')
    clean = read_file(path, "docs")
    path.write_text('\n{"Text": "café", "ID": 1}\n\n', encoding=encoding, newline="\r\n")
    assert read_file(path, "docs") == clean


def test_a_long_file_goes_in_parts_that_together_are_the_file(tmp_path):
    (path := tmp_path / "a.txt").write_text(text := "A line of a long book.\n\n" * 10_000)
    parts = [document.text for document in read_file(path, "docs").documents]
    assert (len(parts), "".join(parts)) == (5, text)


def test_a_comment_in_code_is_no_heading():
    assert list(chunks("Setup\n=====\n\n```\n# install\n\nmake\n```")) == ["Setup\n```\n# install\n\nmake\n```"]


@given(
    st.lists(st.sampled_from(["word ", "End. ", "\n", "\n\n", "x" * 700, "日本語。", "some more words " * 9])).map(
        "".join
    )
)
def test_chunks_are_bounded_and_lose_no_text(text):
    pieces = list(chunks(text))
    assert all(0 < len(piece) <= CHUNK_CHARS for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
