"""`ingest` and uploads leave the corpus as the files are."""

import json

import pytest

from rag_engine.errors import FileError, StoreUnavailable
from rag_engine.size_limits import MAX_DOCUMENT_BYTES
from rag_engine.storage.corpus import digest
from tests.memory.helpers import ok, post, run
from tests.support.documents import handbook_pdf, scanned_pdf

GUIDE = "# Kettle\n\n## Warranty\n\nIt lasts five years.\n\n## Descaling\n\nUse citric acid monthly.\n"


@pytest.fixture
def folder(tmp_path, client):
    client.get("/healthz")
    (made := tmp_path / "files").mkdir()
    return made


def texts(client, collection="docs"):
    return sorted(point.payload["text"] for point in client.engine.stores.vectors.scroll(collection))


def upload(client, name, data, **params):
    return client.post("/corpus/docs/files", params={"name": name, **params}, content=data)


def test_ingest_adds_nothing_twice_and_replaces_what_changed(client, folder, monkeypatch):
    (folder / ".git").mkdir()
    (folder / ".git" / "skipped.txt").write_text("hidden")
    (guide := folder / "Guide.MD").write_text(GUIDE)
    (folder / "link.md").symlink_to(guide)
    (faq := folder / "faq.jsonl").write_text(
        '{"id": 1, "question": "Colour?", "answer": "Red"}\n{"content": "Made in Oslo"}\n'
    )

    assert "2 files into docs: 4 passages added, 0 unchanged, 0 removed" in run("ingest", folder).output
    monkeypatch.chdir(folder)
    assert "0 passages added, 4 unchanged, 0 removed (files: 2 unchanged)" in run("ingest", ".", "faq.jsonl").output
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


def test_a_deleted_file_goes_and_a_renamed_one_is_not_embedded_again(client, folder, mocker):
    (folder / "a.txt").write_text("Apples are red.")
    (folder / "b.txt").write_text("Bananas are yellow.")
    run("ingest", folder)
    (folder / "b.txt").unlink()
    (folder / "fruit").mkdir()
    (folder / "a.txt").rename(folder / "fruit" / "apples.txt")
    embed = mocker.spy(client.engine.stores.vectors.embedder, "embed")
    run("ingest", folder)
    assert [text for call in embed.call_args_list for text in call.args[0]] == []
    hits = post(client, "/retrieve", query="What colour is fruit?", score_threshold=-1)["results"]
    assert [(hit["payload"]["source"], hit["score"] > 0.3) for hit in hits] == [("apples.txt", True)]


def test_what_came_from_elsewhere_is_never_removed(client, folder):
    (sibling := folder.with_name("files2")).mkdir()
    (sibling / "a.txt").write_text("From the sibling.")
    (folder / "a.txt").write_text("From the folder.")
    (folder / "named.log").write_text("Named by hand.")
    run("ingest", sibling, folder, folder / "named.log")
    ok(upload(client, "a.txt", b"Uploaded."))
    post(client, "/corpus/docs", documents=[{"text": "Posted."}])
    (sibling / "a.txt").unlink()
    (folder / "a.txt").unlink()
    run("ingest", folder)
    assert texts(client) == ["From the sibling.", "Named by hand.", "Posted.", "Uploaded."]


def test_a_file_ingested_before_files_were_noted_goes_when_it_is_deleted(client, folder):
    for path in (folder / "gone.txt", folder.parent / "other.txt"):
        metadata = {"source": path.name, "ingested_from": digest(str(path.resolve()))}
        post(client, "/corpus/docs", documents=[{"text": path.stem, "metadata": metadata}])
    run("ingest", folder)
    assert texts(client) == ["other"]


def test_an_interrupted_run_loses_nothing_and_the_next_completes_it(client, folder, mocker):
    (folder / "a.md").write_text(old := "The old text.")
    (folder / "z.md").write_text("Soon renamed.")
    run("ingest", folder)
    (folder / "z.md").rename(folder / "y.md")
    (folder / "a.md").write_text("".join(f"# Part {n}\n\nNew.\n\n" for n in range(40)))
    index = client.engine.stores.vectors.index
    faults = [mocker.DEFAULT, StoreUnavailable("the disk is full")]
    failing = mocker.patch.object(index, "upsert", wraps=index.upsert, side_effect=faults)
    with pytest.raises(Exception, match="the disk is full"):
        run("ingest", folder)
    assert {old, "Soon renamed."} < set(texts(client))
    mocker.stop(failing)
    (folder / "a.md").write_text(old)
    run("ingest", folder)
    assert texts(client) == ["Soon renamed.", old]


def test_a_file_whose_passages_qdrant_lost_is_sent_again(qdrant, client, folder):
    (folder / "guide.md").write_text(GUIDE)
    run("ingest", folder)
    vectors = client.engine.stores.vectors
    vectors.delete("docs", [next(vectors.scroll("docs")).id])
    assert "1 passages added, 1 unchanged" in run("ingest", folder).output


def test_skipped_files_are_named_and_hold_up_no_other(client, folder):
    (folder / "handbook.pdf").write_bytes(handbook_pdf())
    run("ingest", folder)
    (folder / "handbook.pdf").write_bytes(handbook_pdf("secret"))
    (folder / "scan[red].pdf").write_bytes(scanned_pdf())
    (folder / "logo.png").write_bytes(b"\0")
    (folder / "good.txt").write_text("Fine.")
    with (folder / "huge.txt").open("wb") as file:
        file.truncate(MAX_DOCUMENT_BYTES + 1)
    result = run("ingest", folder)
    assert (result.exit_code, len(texts(client))) == (0, 3)
    assert sorted(line for line in result.output.splitlines() if line.startswith("skipped")) == [
        "skipped handbook.pdf: encrypted; save a copy with no password (its earlier version stays in the corpus)",
        "skipped huge.txt: too large: over 50 MB",
        "skipped logo.png: not a format that is read",
        "skipped scan[red].pdf: scanned, with no text; run OCR on it first",
    ]
    assert run("ingest", folder / "good.txt", folder / "scan[red].pdf").exit_code == 1


def test_a_missing_or_empty_folder_is_an_error(folder):
    with pytest.raises(FileError, match="no file here ends in"):
        run("ingest", folder)
    with pytest.raises(FileError, match="No such file"):
        run("ingest", folder / "absent")


def test_an_upload_reports_progress_and_can_be_listed_replaced_and_removed(make_client, sql):
    client = make_client(policy_mode="off", **sql)
    lines = upload(client, "h.pdf", handbook_pdf(), stream=True).text.splitlines()
    *steps, last = (json.loads(line[5:]) for line in lines if line.startswith("data:"))
    assert (steps, last["added"]) == ([{"done": 0, "total": 2}], 2)
    assert ok(upload(client, "h.pdf", handbook_pdf()))["unchanged"] == 2
    assert "scanned" in upload(client, "h.pdf", scanned_pdf()).json()["detail"]
    assert client.post("/corpus/docs/files?name=a.txt", files={"file": b"x"}).status_code == 422
    [file] = ok(client.get("/corpus/docs/files"))["files"]
    assert (file["name"], file["passages"]) == ("h.pdf", 2)
    assert ok(client.delete(f"/corpus/docs/files/{file['id']}"))["removed"] == 2
    assert (client.delete(f"/corpus/docs/files/{file['id']}").status_code, texts(client)) == (404, [])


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
