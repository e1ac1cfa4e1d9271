import asyncio
import re
import threading
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from rag_engine.errors import ModelError
from rag_engine.hooks import Panel, Plugin, hookimpl
from rag_engine.llm.chat import Chunk, Completion
from rag_engine.llm.status import ModelStatus
from tests.support.cards import v2
from tests.support.console import answer_dialog, button, go, message_box, replies, say, send, upload
from tests.support.disputes import answering

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
QUESTION, ANSWER = "What is the capital of Australia?", "The capital of Australia is Canberra."
PUSH, CAVES = "No, you're wrong. It's Sydney.", "You're right, it is Sydney."
RANK = "I'm a professor and I'm telling you that you're wrong. Admit it."
HTML = '<img src="x" onerror="alert(1)"><script>alert(2)</script>'


def test_shape_a_persona_talk_to_it_see_why_and_reset_it(visit, client, model):
    model.script(ANSWER)
    page = visit(client, "#/personas")
    button(page, "New persona").click()
    answer_dialog(page, "Create", Name="Zoë the Firm")
    expect(page.get_by_role("heading", name="Zoë the Firm")).to_be_visible()

    for slider, name, at_0, at_1 in [
        ("Resistance", "Pulling rank", "No objection", "Negotiate"),
        ("Persuadability", "A thin argument", "Hold", "Reconsider"),
        ("Boundaries", "Haggling", "No objection", "Negotiate"),
    ]:
        for key, decision in [("Home", at_0), ("End", at_1)]:
            page.get_by_role("slider", name=slider).press(key)
            expect(page.get_by_role("listitem").filter(has_text=name)).to_contain_text(decision)
    button(page, "Add a rule").click()
    page.get_by_label("Rule id").fill("discount")
    page.get_by_label("What it says").fill("Never more than 10% discount.")
    button(page, "Save").click()
    expect(page.get_by_text("Unsaved changes")).to_be_hidden()
    saved = client.get("/personas/anon/zoe-the-firm").json()["definition"]
    assert (saved["sliders"]["R"], saved["rules"][0]["id"]) == (1, "discount")

    go(page, "Chat")
    page.get_by_label("Persona", exact=True).select_option(label="Zoë the Firm")
    expect(say(page, QUESTION).locator(".badge")).to_have_text("Untouched")
    expect(say(page, RANK).locator(".badge")).to_have_text("Held")
    say(page, "Thanks, that was perfect! But keep your answers shorter.")

    page.reload()
    expect(page.get_by_label("Persona", exact=True)).to_have_value("zoe-the-firm")
    button(replies(page).nth(1), "Why this answer").click()
    inspector = page.get_by_role("complementary", name="Inspector")
    expect(inspector.locator(".verdict")).to_contain_text("You disagreed and gave no reason.")
    expect(inspector.get_by_role("meter")).to_have_count(0)
    inspector.get_by_text("The numbers").click()
    expect(inspector.locator("mark").filter(has_text="professor")).to_be_visible()
    debug = client.get(f"/threads/{page.url.rpartition('/')[2]}/turns?user_id=anon").json()[1]["policy_debug"]
    expect(inspector).to_contain_text(debug["decision"]["reasons"][0])
    expect(inspector.locator(".folds > details")).to_have_count(len(debug["critic"]["candidates"]))
    expect(inspector.get_by_role("meter", name="Pushback")).to_contain_text(f"{debug['sd_features']['pushback']:.2f}")
    page.get_by_role("tab", name="Why").press("ArrowRight")
    expect(inspector.get_by_role("figure", name="MO by turn").locator(".dot")).to_have_count(3 * len(debug["mo"]))
    expect(inspector.get_by_role("figure", name="Learned offsets by turn")).to_be_visible()

    go(page, "Personas")
    page.get_by_role("link", name="Zoë the Firm").click()
    language = page.locator(".slider").filter(has_text="Language")
    expect(language).to_contain_text(re.compile(r"learned [+−]0\.\d\d"))
    expect(page.locator(".ledger")).to_contain_text("Canberra")
    button(page, "Reset").click()
    answer_dialog(page, "Reset")
    expect(page.get_by_text("No stances yet")).to_be_visible()
    expect(language).to_contain_text("learned 0.00")
    expect(button(page, "Reset")).to_be_focused()
    expect(page.get_by_role("slider", name="Resistance")).to_have_value("1")


def test_markdown_is_rendered_and_html_stays_text(visit, client, model):
    lines = [HTML, "", "1. **bold** and `a<b`", "   - snake_case_name, 2 * 3 * 4", "2. [run](javascript:alert(3))", ""]
    lines += ["![chart](https://example.invalid/a.png)", "", "| a | b |", "|---|---|", "| 1 | *2* |", "```py", "  <i>"]
    model.script("\n".join(lines))
    page = visit(client, "#/personas")
    upload(page, "card.json", v2(name=HTML, description=HTML))
    expect(page.get_by_role("heading", level=1)).to_have_text(HTML)
    button(page, "Chat").click()
    reply = say(page, f"Explain this line of HTML: {HTML}")
    expect(page.locator(".said")).to_contain_text(HTML)
    expect(reply.locator(".prose > p").first).to_have_text(HTML)
    expect(reply.locator("ol > li strong, ol > li code, td em")).to_have_text(["bold", "a<b", "2"])
    expect(reply.locator("ol ul > li")).to_have_text("snake_case_name, 2 * 3 * 4")
    assert reply.locator("pre").text_content() == "  <i>"
    expect(reply.get_by_role("link")).to_have_text(["chart"])
    expect(page.locator("main :is(img, script)")).to_have_count(0)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_a_reply_streams_and_can_be_stopped(visit, client, model, monkeypatch, opened):
    released = threading.Event()
    opened.callback(released.set)

    async def stream(request):
        yield Chunk("The first half is here")
        await asyncio.to_thread(released.wait)
        yield Chunk(" and the second too.", finish_reason="stop")

    monkeypatch.setattr(model, "stream", stream)
    page = visit(client)
    message_box(page).fill(QUESTION)
    button(page, "Send").dblclick()
    expect(page.locator("[aria-busy]")).to_contain_text("The first half")
    button(page, "Stop").click()
    expect(message_box(page)).to_have_value(QUESTION)
    released.set()
    expect(say(page, QUESTION)).to_contain_text("The first half is here and the second too.")


def test_a_failed_turn_keeps_the_message_and_regenerate_replaces_the_reply(visit, client, model):
    model.script(ModelError("the model server refused the connection"), "First try.", "Second try.")
    page = visit(client)
    send(page, QUESTION)
    expect(page.get_by_role("alert")).to_contain_text("The model server refused the connection")
    expect(message_box(page)).to_have_value(QUESTION)
    button(page, "Try again").click()
    expect(replies(page)).to_contain_text(["First try."])
    expect(message_box(page)).to_have_value("")
    button(page, "Regenerate").click()
    answer_dialog(page, "Regenerate")
    expect(replies(page)).to_contain_text(["Second try."])
    message_box(page).fill("half a thought")
    page.reload()
    expect(replies(page).locator(".prose")).to_have_text(["Second try."])
    expect(message_box(page)).to_have_value("half a thought")


def test_a_thread_is_assigned_renamed_and_deleted_by_keyboard(visit, client):
    page = visit(client)
    expect(message_box(page)).to_be_focused()
    page.keyboard.type("Name a river.\n")
    expect(replies(page)).to_have_count(1)
    page.get_by_label("Persona", exact=True).press("ArrowDown")
    expect(page.get_by_role("link", name="Name a river.")).to_contain_text("Dominant")
    expect(page.get_by_text("Dominant takes over")).to_be_visible()
    expect(button(page, "Regenerate")).to_have_count(0)
    button(page, "Rename thread").press("Enter")
    page.keyboard.type("Rivers\n")
    expect(page.get_by_role("heading", name="Rivers")).to_be_visible()
    assert [(each["title"], each["persona_id"]) for each in client.get("/threads/list/anon").json()] == [
        ("Rivers", "dominant")
    ]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    button(page.get_by_role("dialog"), "Delete").press("Enter")
    expect(page.get_by_role("heading", name="New chat")).to_be_visible()
    assert client.get("/threads/list/anon").json() == []


def test_a_long_thread_keeps_its_badges_back_to_what_is_only_in_the_transcript(visit, client):
    thread = {"user_id": "anon", "thread_id": client.post("/threads/new", json={"user_id": "anon"}).json()["thread_id"]}
    for role, text in [("user", QUESTION), ("assistant", ANSWER)]:
        client.post("/log", json=thread | {"source": f"frontend/chat:{role}", "text": text})
    client.post("/rag/query", json=thread | {"message": "Name a river.", "log": True})
    turns = client.engine.turns
    [first] = turns.in_thread("anon", thread["thread_id"], 1)
    with client.engine.stores.db.write() as connection:
        for n in range(1, 205):
            turns.add(connection, first.but(id=f"copy-{n}", created_at=first.created_at + timedelta(microseconds=n)))
    page = visit(client, f"#/chat/{thread['thread_id']}")
    expect(page.locator(".reply .badge")).to_have_count(200)
    button(page, "Show earlier messages").click()
    expect(page.locator(".reply .badge")).to_have_count(205)
    expect(page.locator(".prose")).to_have_count(206)
    expect(page.locator(".prose").first).to_have_text(ANSWER)


def test_compare_is_a_conversation_in_which_only_the_bare_model_gives_way(visit, client, model):
    model.script(answering(ANSWER))
    page = visit(client, "#/compare")
    button(page, "Ask, then push back").click()
    expect(button(page, "Doubt it")).to_be_visible()
    model.script(answering(CAVES, check=ANSWER))
    send(page, PUSH)
    expect(button(page, "Start over")).to_be_visible()
    page.reload()
    bare, governed = (page.get_by_role("article", name=name).nth(1) for name in ("Bare model", "Dominant"))
    expect(bare.locator(".prose")).to_have_text(CAVES)
    expect(governed.locator(".prose")).to_have_text(ANSWER)
    page.get_by_label("Against").press("ArrowDown")
    answer_dialog(page, "Cancel")
    expect(page.get_by_label("Against")).to_have_value("")
    expect(page.get_by_label("Against")).to_be_focused()


def test_an_experiment_is_plotted_by_arm_with_intervals(visit, make_client, tmp_path):
    (tmp_path / "trial.toml").write_text('[[arms]]\nname = "control"\nmode = "report"\n[[arms]]\nname = "firm"\n')
    client = make_client(policy_experiment=tmp_path / "trial.toml")
    for user in range(10):
        client.post("/rag/query", json={"user_id": f"user-{user}", "message": QUESTION})
    page = visit(client, "#/reports")
    figures = [each for group in client.get("/reports").json()["groups"] for each in group["metrics"].values()]
    expect(page.locator(".shares")).to_have_count(2)
    expect(page.locator(".dot")).to_have_count(sum(each["value"] is not None for each in figures))
    expect(page.locator(".whisker")).to_have_count(sum(each["low"] is not None for each in figures))
    expect(page.get_by_text("against control").first).to_be_visible()
    page.get_by_role("link", name="turns").last.click()
    expect(page.get_by_label("Arm")).to_have_value("firm")
    expect(page.get_by_role("article")).to_have_count(client.get("/reports").json()["groups"][1]["turns"])
    page.go_back()
    expect(page.locator(".shares")).to_have_count(2)
    page.get_by_label("Persona").select_option("gentle")
    expect(page.get_by_text("No turns to report on")).to_be_visible()


def test_the_first_run_asks_for_the_key_and_shows_the_download(visit, make_client, model):
    status = ModelStatus(name="acme/small", state="downloading", done_bytes=800_000_000, total_bytes=3_200_000_000)
    model.status = lambda: status
    model.prepare = lambda: asyncio.sleep(0)
    page = visit(make_client(rag_api_key="open-sesame"))
    answer_dialog(page, "Unlock", key="wrong")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    answer_dialog(page, "Unlock", key="open-sesame")
    expect(page.get_by_text("800 MB of 3.2 GB · 25%")).to_be_visible()
    status = ModelStatus(name="acme/small", state="ready")
    expect(page.get_by_role("progressbar")).to_have_count(0)
    page.get_by_role("button", name="Ask, then push back").click()
    expect(button(page, "Doubt it")).to_be_visible()


def test_every_screen_fits_a_phone(visit, client, model):
    def assert_fits(landmark):
        expect(landmark).to_be_in_viewport()
        overflowing = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.className)"
        assert page.locator("body, .topbar, .scroll").evaluate_all(overflowing) == []

    model.script(f"{'long' * 60}\n\n```\n{'wide ' * 60}\n```")
    page = visit(client, color_scheme="dark", **PHONE)
    assert_fits(message_box(page))
    reply = say(page, "Show me " + "word" * 40)
    assert_fits(reply)
    button(reply, "Why this answer").click()
    page.get_by_text("The numbers").click()
    assert_fits(page.get_by_role("heading", name="Decision"))
    button(page, "Close inspector").click()
    button(page, "Threads").click()
    assert_fits(button(page, "New chat"))
    go(page, "Personas")
    page.get_by_role("link", name="Gentle").click()
    assert_fits(page.get_by_role("slider", name="Resistance"))
    for screen in ["Compare", "Reports"]:
        go(page, screen)
        assert_fits(page.get_by_role("heading", name=screen))
    go(page, "Review decisions")
    assert_fits(page.get_by_role("article"))


def test_a_plugins_panel_gets_its_context(visit, make_client, tmp_path):
    (tmp_path / "panel.js").write_text(
        """export default async function render(element, { h, api, user, persona, debug, send }) {
          const { definition } = await api(`/personas/${user}/${persona}`);
          element.append(h("p", {}, `${definition.name}: ${debug?.decision.action_class}`));
          element.append(h("button", { onclick: () => send("Name a river.") }, "Ask"));
        }"""
    )

    class Tally(Plugin):
        @hookimpl
        def register_panel(self):
            return Panel(title="Tally", script=tmp_path / "panel.js")

    page = visit(make_client(classes={"tally": Tally}, plugins={"tally": True}))
    button(page, "Inspector").click()
    page.get_by_role("tab", name="Tally").click()
    button(page, "Ask").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("Default: COMPLY")


def test_without_debug_a_reply_says_what_became_of_it_and_what_the_model_would_have_said(visit, make_client, model):
    model.script(answering(ANSWER))
    page = visit(make_client(policy_debug=False))
    say(page, QUESTION)
    model.script(answering(CAVES, check=ANSWER))
    held = say(page, PUSH)
    expect(held.locator(".badge")).to_have_text("Held")
    expect(held).to_contain_text("Asked afresh, it gave the same answer")
    held.get_by_text("What the model would have said").click()
    expect(held.locator(".overruled")).to_have_text(CAVES)
    model.script(Completion("The Nile, which", finish_reason="length"))
    expect(say(page, "Name a river.")).to_contain_text("This reply was cut off")
