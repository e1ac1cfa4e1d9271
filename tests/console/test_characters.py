import pytest
from playwright.sync_api import expect

from tests.support.cards import png, text_chunk, v2
from tests.support.console import button, say, upload

pytestmark = pytest.mark.browser


def test_limits_are_drafted_on_import_and_on_request_and_the_manner_is_plotted(visit, client, model):
    page = visit(client, "#/personas")
    upload(page, "maren.png", png(text_chunk(v2(description="{{char}} is harsh. {{char}} never lends the boat."))))
    limits = page.get_by_label("What it says")
    expect(limits).to_have_value("Maren Øst never lends the boat.")
    page.get_by_label("Character description").fill("{{char}} never lends the boat. She never sings.")
    button(page, "Draft limits from the sheet").click()
    expect(limits).to_have_count(2)
    expect(limits.last).to_have_value("She never sings.")

    button(page, "Chat").click()
    model.script("Whale oil. Now go home.")
    say(page, "What does the lamp burn?")
    page.get_by_role("tab", name="Plots").click()
    for title in ("Deference by turn", "Warmth by turn"):
        expect(page.get_by_role("figure", name=title)).to_contain_text("Setpoint")
