import json

import pytest
from playwright.sync_api import expect

from rag_engine.size_limits import MAX_UPLOAD_BYTES
from tests.support.cards import DATA, png, text_chunk, v2
from tests.support.console import answer_dialog, button, go, say, upload

pytestmark = pytest.mark.browser

ENTRY = {"keys": ["cellar"], "content": "The cellar floods.", "id": 7, "extensions": {"other_app": 1}}


def export(page, kind):
    button(page, "Export").click()
    page.get_by_label("Format").select_option(kind)
    with page.expect_download() as download:
        answer_dialog(page, "Download")
    return download.value.path().read_bytes()


def test_a_card_is_imported_played_edited_exported_and_imported_again_with_nothing_lost(visit, client, model, tmp_path):
    page = visit(client, "#/personas")
    (tmp_path / "poster.png").write_bytes(png() + bytes(MAX_UPLOAD_BYTES))
    page.locator("input[type=file]").set_input_files(tmp_path / "poster.png")
    expect(page.get_by_role("alert")).to_contain_text("poster.png: the file is larger than the limit")
    card = v2(alternate_greetings=["Who goes there, {{user}}?"], character_book={"name": "Rock", "entries": [ENTRY]})
    upload(page, "maren.png", png(text_chunk(card)))
    expect(page.get_by_label("Character description")).to_have_value(DATA["description"])

    button(page, "Chat").click()
    expect(page.get_by_role("article", name="Greeting")).to_contain_text("State your business.")
    button(page, "Next greeting").click()
    say(page, "What is in the cellar?")
    system = model.requests[-1].messages[0]["content"]
    assert "The cellar floods." in system
    assert "Who goes there, User?" in system
    page.reload()
    expect(page.get_by_role("article", name="Greeting")).to_contain_text("Who goes there, User?")

    go(page, "Personas")
    page.get_by_role("link", name="Maren").click()
    page.get_by_label("Personality").fill("Fond of {{user}}")
    page.locator("summary", has_text="cellar").click()
    page.get_by_label("Content").fill("The cellar is dry.")
    button(page, "Save").click()
    expect(page.get_by_text("Unsaved changes")).to_be_hidden()
    upload(page, "again.png", export(page, "png"))
    expect(page.get_by_text("maren-st-2", exact=True)).to_be_visible()
    data = json.loads(export(page, "json"))["data"]
    assert data == client.get("/personas/anon/maren-st/export").json()["data"]
    del data["extensions"]["rag_engine"]
    book = {"name": "Rock", "extensions": {}, "entries": [ENTRY | {"content": "The cellar is dry."}]}
    assert (
        data.items() >= (json.loads(card)["data"] | {"personality": "Fond of {{user}}", "character_book": book}).items()
    )

    button(page, "Duplicate").click()
    answer_dialog(page, "Duplicate", Name="Twin")
    expect(page.get_by_role("heading", name="Twin")).to_be_visible()
    assert "Twin keeps the lighthouse" in client.get("/personas/anon/twin").json()["definition"]["role_overlay"]
    button(page, "Delete").click()
    answer_dialog(page, "Delete")
    expect(page.get_by_role("link", name="Twin")).to_have_count(0)
