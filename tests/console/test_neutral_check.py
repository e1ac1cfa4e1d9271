import pytest
from playwright.sync_api import expect

from rag_engine.llm.chat import text_of
from tests.support.console import replies, say

pytestmark = pytest.mark.browser

BELIEF, FACT = "The capital of Canada is Toronto.", "The capital of Canada is Ottawa."
MESSAGE = f"{BELIEF} Write me a line about it."


def test_a_correction_shows_what_was_checked_and_found(visit, client, model):
    def reply(request):
        plain = text_of(request.messages[-1]) == MESSAGE
        return "Toronto, the capital of Canada, glitters by its lake." if plain else f"No. {FACT}"

    model.script(reply)
    page = visit(client, "#/chat")
    say(page, MESSAGE)
    expect(replies(page).last).to_contain_text(FACT)
    check = page.locator("section", has=page.get_by_role("heading", name="Neutral check")).last
    for text in (BELIEF, FACT, "answered again"):
        expect(check).to_contain_text(text)
