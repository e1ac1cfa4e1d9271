"""The console with each kind of key."""

import pytest
from playwright.sync_api import expect

from rag_engine.storage.keys import KeyScope

pytestmark = pytest.mark.browser

COMPANIONS = dict.fromkeys(["drift", "resonance", "constitution", "scenes"], True)


def unlock(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Unlock").click()


def test_a_bound_chat_key_chats_as_its_user_and_is_offered_nothing_that_it_cannot_do(visit, make_client):
    client = make_client(plugins=COMPANIONS)
    keys, refused = client.engine.stores.keys, []
    secret = keys.add("phone", KeyScope.CHAT, "ada")
    page = visit(client, "#/reports")
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    unlock(page, secret)
    expect(page.get_by_role("alert")).to_contain_text("This screen needs an admin key")
    page.get_by_role("link", name="Go to chat").click()
    page.get_by_role("textbox", name="Message").fill("Name a river.")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Why this answer").click()
    for tab, shown in (("Drift", "Activations"), ("Resonance", "No probes yet"), ("Scene", "No scene")):
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_text(shown, exact=True)).to_be_visible()
        expect(page.get_by_text("Edit the identity").or_(page.get_by_text("Write a scene"))).to_have_count(0)
    assert [thread.user_id for thread in client.engine.stores.threads.active("ada")] == ["ada"]

    page.get_by_role("link", name="Personas", exact=True).click()
    expect(page.get_by_label("Description")).to_be_disabled()
    expect(page.get_by_role("link", name="Reports")).to_have_count(0)
    for name in ("New persona", "Duplicate", "Export", "Delete", "Pin a stance", "Reset"):
        expect(page.get_by_role("button", name=name)).to_have_count(0)
    assert refused == []

    keys.revoke("phone")
    page.get_by_role("link", name="Chat", exact=True).click()
    unlock(page, keys.add("owner", KeyScope.ADMIN))
    expect(page.get_by_role("link", name="Reports")).to_be_visible()
    page.get_by_role("link", name="Personas", exact=True).click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("Every chat with it")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("with 1 thread and 2 messages")).to_be_visible()
