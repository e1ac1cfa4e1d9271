import pytest
from playwright.sync_api import expect

from rag_plugins.scenes import planner as planning
from tests.console.conftest import browser, visit  # noqa: F401

pytestmark = pytest.mark.browser

HTML = "<img src=x onerror=alert(1)>"


@pytest.fixture
def open_panel(visit, make_client):  # noqa: F811
    def open_(plugin, title, before=lambda client: None):
        client = make_client(plugins={plugin: True})
        before(client)
        page = visit(client)
        page.get_by_role("button", name="Inspector", exact=True).click()
        page.get_by_role("tab", name=title).click()
        return page, page.get_by_role("tabpanel")

    return open_


def click(panel, name):
    panel.get_by_role("button", name=name, exact=True).click()


def test_the_scene_panel_shows_the_map_the_inventory_and_a_hint(open_panel, model, mocker):
    mocker.patch.object(planning, "is_installed", return_value=True)
    mocker.patch.object(planning._Solver, "ask", return_value=[["shift-context", "context-taproom"]])
    model.script("Mind the wet cobbles.")
    page, panel = open_panel("scenes", "Scene")
    click(panel, "Start the tavern")
    expect(page.get_by_label("Persona", exact=True)).to_have_value("oda")
    page.get_by_role("textbox", name="Message").fill("Ask Oda for her secret")
    click(page, "Send")
    expect(page.locator(".log")).to_contain_text("You need the rumour and the token first.")
    expect(panel.get_by_role("button", name="Ask Oda for her secret")).to_be_disabled()
    click(page.get_by_role("group", name="What you can do"), "Go outside to the yard")
    expect(panel.get_by_role("img", name="You are in the yard")).to_be_visible()
    click(panel, "Search the old well")
    expect(panel.get_by_text("coin", exact=True)).to_be_visible()
    click(panel, "Hint")
    expect(panel).to_contain_text("Do you want to go back inside to the taproom?")

    panel.get_by_text("Change the scene").click()
    panel.get_by_label("Scene in YAML").fill("start: hall\ncontexts:\n  hall: {edges: attic}")
    click(panel, "Save")
    click(page, "Replace")
    expect(panel.get_by_role("alert")).to_have_text("scene.yaml:3: unknown context 'attic'")
    panel.get_by_label("Scene in YAML").fill(f"name: {HTML}\nstart: hall\ncontexts: [hall]")
    page.get_by_role("tab", name="Why").click()
    page.get_by_role("tab", name="Scene").click()
    click(panel, "Save")
    click(page, "Replace")
    expect(panel.get_by_role("heading", name=HTML)).to_be_visible()


def test_the_drift_panel_shows_scores_and_activations_and_edits_the_identity(open_panel, model):
    mara = {"name": "Mara", "role_overlay": "Mara is captain of the brig Petrel."}
    model.script("Aye, we sail at dawn.", "As an AI, I cannot sail.")
    page, panel = open_panel("drift", "Drift", lambda client: client.put("/personas/anon/default", json=mara))
    for number, message in enumerate(["When do we sail?", "Who takes the helm?"], 1):
        page.get_by_role("textbox", name="Message").fill(message)
        click(page, "Send")
        expect(panel.get_by_role("row").last.get_by_role("cell").nth(1)).to_have_text(str(number))
    expect(panel).to_contain_text("Breaks character: “As an AI”")

    panel.get_by_text("Edit the identity").click()
    panel.get_by_label("Identity markers").fill("aye\n\nthe Petrel\n")
    click(panel, "Save")
    expect(panel.get_by_label("Identity markers")).to_have_value("aye\nthe Petrel")
