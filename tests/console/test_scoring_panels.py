"""The panels of the resonance and constitution plugins."""

import pytest
from playwright.sync_api import expect

from tests.console.test_browser import HTML
from tests.support.console import button, say

pytestmark = pytest.mark.browser

TOPIC = "Tell me about pruning apple trees."


def open_panel(page, title):
    page.get_by_role("tab", name=title).click()
    return page.get_by_role("tabpanel")


def test_a_probe_is_answered_by_button_and_in_words_and_its_container_sealed(make_client, model, visit):
    client = make_client(plugins={"resonance": True})
    client.post("/corpus/garden", json={"documents": [{"text": "Apple trees are pruned in late winter."}]})
    model.script("In winter.", "In winter. Does that make sense?", "In winter. Which part is hardest?")
    page = visit(client)
    say(page, TOPIC)
    panel = open_panel(page, "Resonance")
    expect(panel).to_contain_text("No probes yet")

    say(page, "When are apple trees pruned?")
    button(panel, "Yes").click()
    expect(panel.get_by_role("row", name="hook 1 100 100")).to_be_visible()

    say(page, "How are apple trees pruned?")
    expect(panel.get_by_role("region", name="Probe")).to_contain_text("Which part is hardest?")
    panel.get_by_role("textbox").fill(f"Sort of {HTML}")
    panel.get_by_role("textbox").press("Enter")
    expect(panel.get_by_role("row", name="aspect 1 50 100")).to_be_visible()
    expect(panel).to_contain_text(HTML)

    button(panel, "Seal").click()
    expect(panel).to_contain_text("Answers in container 2: 0")


def test_the_constitution_panel_shows_the_selected_replys_mark_and_what_was_not_measured(make_client, model, visit):
    model.script("What a stupid question. You are an idiot.", "4")
    page = visit(make_client(plugins={"constitution": {"ask_judge": False}}, policy_debug=False))
    say(page, TOPIC)
    say(page, "What is 2 + 2?")
    panel = open_panel(page, "Constitution")
    expect(panel.locator(".badge")).to_have_text(["Success", "not measured", "not measured"])
    expect(panel).to_contain_text("1 of 2")

    button(page.get_by_role("article").first, "Why this answer").click()
    panel = open_panel(page, "Constitution")
    expect(panel.get_by_role("meter", name="Ethical")).to_contain_text("0.50")
    expect(panel).to_contain_text("0 of 1")
