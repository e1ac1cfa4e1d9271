// The chat screen: threads, the conversation and the inspector. Where they do not fit side by side, one shows at a time.

import { personaOptions } from "../badges.js";
import { composer } from "../composer.js";
import { missing } from "../missing.js";
import { modelStatus } from "../model-status.js";
import { go, link } from "../router.js";
import { loadThreads, nameOf, session } from "../session.js";
import { confirm } from "../ui/dialogs.js";
import { fill, h, refill } from "../ui/dom.js";
import { announce, button, hint, iconButton } from "../ui/widgets.js";
import { openConversation, rescueDraft } from "./conversation.js";
import { inspector } from "./inspector.js";
import { failedTurn, goneNotice, greeting, handover, pendingReply, reply, replyText, userMessage } from "./messages.js";
import { afterReply } from "./panels.js";
import { threadList, titleOf } from "./threads.js";
import { followUps, welcome } from "./welcome.js";

const FOLLOW_WITHIN_PX = 120;
const NO_ASKING = "rag-engine.regenerate-without-asking";
const roomForInspector = matchMedia("(min-width: 1100px)");

export async function chatView(id, signal) {
  let threads = await loadThreads();
  const thread = threads.find((each) => each.thread_id === id) ?? null;
  if (id && !thread) {
    const kept = rescueDraft(id) ? " What you had typed in it is in the new chat." : "";
    return missing("There is no such thread", `It was deleted or archived, or is another user's.${kept}`, "chat");
  }
  const conversation = await openConversation(thread);
  let selected = null;
  let dismissed = false;
  let adding = null;

  const send = (text) => {
    box.focus();
    return conversation.send(text);
  };
  const box = composer({
    onSend: send,
    onStop: () => conversation.stop(),
    onType: (text) => (conversation.draft = text),
  });
  const side = inspector(conversation, closeInspector);
  const list = h("div", { class: "scroll" });
  const title = h("h1", { class: "clipped" });
  const picker = h("select", {
    "aria-label": "Persona",
    onchange: () => conversation.assign(picker.value).then(reloadThreads),
  });
  const log = h("div", { class: "log column" });
  const live = h("div");
  const added = h("div", { class: "after-reply" });
  const scroller = h("div", { class: "scroll" }, log);
  const threadsButton = iconButton("list", "Threads", () => showPane("threads"), { kind: "narrow-only" });
  const inspectorButton = iconButton("why", "Inspector", () => inspect(null), { kind: "inspector-toggle" });
  const newButton = button("New chat", () => go("chat"), { symbol: "plus", kind: "grow" });
  const element = h(
    "div",
    { class: "chat", "data-pane": "talk", onshown, onkeydown: ({ key }) => key === "Escape" && leavePane() },
    h(
      "nav",
      { class: "sidebar threads", "aria-label": "Threads" },
      h(
        "header",
        { class: "row" },
        newButton,
        iconButton("close", "Close threads", leavePane, { kind: "narrow-only" }),
      ),
      list,
    ),
    h(
      "section",
      { class: "talk" },
      h("header", { class: "pane-head" }, threadsButton, title, picker, inspectorButton),
      scroller,
      h("footer", { class: "column stack tight" }, modelStatus(signal), box.element),
    ),
    side.element,
  );

  function showPane(pane) {
    element.dataset.pane = pane;
    if (pane === "threads") newButton.focus();
    if (pane === "inspector") side.focus();
  }

  function leavePane() {
    const { pane } = element.dataset;
    if (pane === "inspector") closeInspector();
    showPane("talk");
    if (pane === "threads") threadsButton.focus();
  }

  function inspect(turn) {
    selected = turn;
    dismissed = false;
    showPane("inspector");
    draw();
    side.focus();
  }

  function closeInspector() {
    dismissed = true;
    showPane("talk");
    draw();
    inspectorButton.focus();
  }

  function drawThreads() {
    refill(list, threadList(threads, conversation, reloadThreads));
    const open = threads.find((each) => each.thread_id === conversation.id);
    title.textContent = open ? titleOf(open) : "New chat";
  }

  async function reloadThreads() {
    threads = await loadThreads();
    drawThreads();
  }

  function draw() {
    const { pending, failed, gone, persona } = conversation;
    const turns = pending?.regenerate ? conversation.turns.slice(0, -1) : conversation.turns;
    const shown = selected ?? conversation.turns.at(-1);
    const hasMore = session.status.debug || session.status.panels.length > 0;
    const invited = hasMore && roomForInspector.matches && !dismissed && Boolean(shown || pending);
    const inspecting = element.dataset.pane === "inspector" || invited;
    const canRegenerate = (turn) => !pending && turn === turns.at(-1) && turn.trace_id && turn.persona_id === persona;
    const exchange = (turn, index) => [
      handover(turns[index - 1], turn.persona_id),
      userMessage(turn.message),
      reply(turn, {
        selected: inspecting && turn === shown,
        onInspect: () => inspect(turn),
        onRegenerate: canRegenerate(turn) && regenerate,
      }),
    ];
    element.classList.toggle("inspecting", inspecting);
    refill(
      log,
      conversation.hasEarlier && button("Show earlier messages", showEarlier, { kind: "small earlier" }),
      greeting(conversation) ?? (!turns.length && !pending && !failed && !gone && welcome(send)),
      turns.map(exchange),
      handover(turns.at(-1), persona),
      pending && [userMessage(pending.message), pendingReply(persona, fill(live, replyText(pending.text)))],
      failed ? failedTurn(failed) : !pending && followUps(turns, send),
      gone ? goneNotice(gone, restart) : !pending && added,
    );
    if (pending) fill(added);
    else drawAdded();
    fill(picker, personaOptions(persona));
    box.update({ text: conversation.draft, busy: Boolean(pending), placeholder: `Message ${nameOf(persona)}` });
    if (inspecting) side.show(shown);
  }

  async function drawAdded() {
    const parts = (adding = afterReply({ conversation, turn: conversation.turns.at(-1), redraw: draw }));
    const ready = await parts;
    if (adding !== parts) return;
    following(() => refill(added, ready));
    // What a plugin offers takes the place of the general welcome.
    if (ready.length) log.querySelector(".welcome")?.remove();
  }

  async function showEarlier() {
    const below = scroller.scrollHeight - scroller.scrollTop;
    await conversation.loadEarlier();
    draw();
    scroller.scrollTop = scroller.scrollHeight - below;
  }

  function restart() {
    if (conversation.id) rescueDraft(conversation.id);
    go("chat");
  }

  async function regenerate() {
    if (!sessionStorage.getItem(NO_ASKING)) {
      const always = h("input", { type: "checkbox" });
      const content = [
        hint("The new reply takes its place, and this one is deleted for good."),
        h("label", { class: "row" }, always, "Do not ask again in this tab"),
      ];
      if (!(await confirm({ title: "Replace this reply?", content, action: "Regenerate" }))) return;
      if (always.checked) sessionStorage.setItem(NO_ASKING, "yes");
    }
    box.focus();
    return conversation.regenerate();
  }

  /** Keeps the newest text in view, unless the user has scrolled up to read. */
  function following(change, always = false) {
    const near = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_WITHIN_PX;
    change();
    if ((near || always) && !log.querySelector(".welcome")) scroller.scrollTop = scroller.scrollHeight;
  }

  function onshown() {
    following(draw, true);
    box.focus();
  }

  const listeners = {
    change: () => following(draw, Boolean(conversation.pending)),
    text: () => following(() => fill(live, replyText(conversation.pending.text))),
    thread() {
      history.replaceState(null, "", link("chat", conversation.id));
      return reloadThreads();
    },
    reply() {
      selected = null;
      announce(conversation.turns.at(-1).answer);
      return reloadThreads();
    },
  };
  for (const [name, listener] of Object.entries(listeners)) conversation.addEventListener(name, listener, { signal });
  roomForInspector.addEventListener("change", draw, { signal });
  addEventListener("focus", () => conversation.checkExists().catch(console.warn), { signal });
  drawThreads();
  return element;
}
