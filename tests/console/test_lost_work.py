import pytest
from playwright.sync_api import expect

from tests.support.console import button, go, message_box, say, send

pytestmark = pytest.mark.browser

WREN = "/personas/anon/wren"


def test_nothing_typed_is_lost_to_a_reload_or_to_what_happens_elsewhere(visit, client):
    def definition():
        return client.get(WREN).json()["definition"]

    client.put(WREN, json={"name": "Wren"})
    page = visit(client, "#/personas/wren")
    page.on("dialog", lambda leaving: leaving.accept())
    page.get_by_label("Description").fill("Mine")
    client.put(WREN, json={"name": "Wren the Second", "description": "Theirs"})
    go(page, "Chat")
    page.go_back()
    page.reload()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere (name, description)")
    assert definition()["description"] == "Theirs"
    button(page, "Discard").click()
    expect(page.get_by_role("dialog")).to_contain_text("Your edits to its description are lost")
    page.keyboard.press("Escape")
    expect(button(page, "Discard")).to_be_focused()
    button(page, "Save my description anyway").click()
    expect(page.get_by_label("Name")).to_have_value("Wren the Second")
    assert definition()["description"] == "Mine"

    page.get_by_label("Description").fill("Mine again")
    button(page, "Chat").click()
    say(page, "Name a river.")
    thread = page.url
    client.delete(WREN)
    send(page, "And a lake?")
    expect(page.get_by_role("alert")).to_contain_text("This thread was deleted")
    assert client.get("/threads/list/anon").json() == []
    button(page, "Start a new chat").click()
    expect(page.get_by_role("heading", name="New chat")).to_be_visible()
    expect(message_box(page)).to_have_value("And a lake?")

    start = thread.partition("#")[0]
    for address, missing in [("#/%zz/%", "screen"), (thread[len(start) :], "thread"), ("#/personas/wren", "persona")]:
        page.goto(start + address)
        expect(page.get_by_role("alert")).to_contain_text(f"There is no such {missing}")
        expect(page.get_by_role("link", name="Go to")).to_be_visible()
    button(page, "Save it again").click()
    expect(page.get_by_label("Name")).to_have_value("Wren the Second")
    assert definition()["description"] == "Mine again"
