// The side pane of the chat: why a reply is as it is, the conversation's plots, and plugins' panels.

import { session } from "../session.js";
import { fill, h, refill } from "../ui/dom.js";
import { empty, failure, iconButton } from "../ui/widgets.js";
import { why } from "../why.js";
import { renderPanel } from "./panels.js";
import { trends } from "./trends.js";

const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };

let openTitle = null;

export function inspector(conversation, onClose) {
  const { debug, panels } = session.status;
  let turn = null;
  const explain = () =>
    turn?.policy?.badge
      ? why(turn)
      : empty("Nothing to explain", "After a reply, this says what became of it, and why.");
  const builtIn = [
    { title: "Why", render: (into) => fill(into, explain()) },
    debug && { title: "Plots", render: (into) => fill(into, trends(conversation.turns)) },
  ];
  const added = panels.map((panel) => ({
    title: panel.title,
    render: (into) => renderPanel(panel, into, { conversation, turn, redraw: draw }),
  }));
  const tabs = [...builtIn.filter(Boolean), ...added];

  let open = Math.max(
    0,
    tabs.findIndex((tab) => tab.title === openTitle),
  );
  let drawing = null;
  const buttons = tabs.map(({ title }, index) =>
    h("button", { type: "button", role: "tab", onclick: () => choose(index) }, title),
  );
  const body = h("div", { class: "scroll", role: "tabpanel", tabindex: 0 });
  const onkeydown = ({ key }) => key in ARROWS && choose((open + ARROWS[key] + tabs.length) % tabs.length);
  const element = h(
    "aside",
    { class: "inspector", "aria-label": "Inspector" },
    h(
      "header",
      { class: "pane-head" },
      h("div", { role: "tablist", onkeydown }, buttons),
      iconButton("close", "Close inspector", onClose),
    ),
    body,
  );

  function choose(index) {
    open = index;
    openTitle = tabs[index].title;
    body.scrollTop = 0;
    focus();
    return draw();
  }

  function focus() {
    buttons[open].focus();
  }

  // The old content stays until the new is ready, and a slow panel never replaces a later one.
  async function draw() {
    buttons.forEach((tab, index) =>
      Object.assign(tab, { ariaSelected: index === open, tabIndex: index === open ? 0 : -1 }),
    );
    body.ariaLabel = tabs[open].title;
    const content = (drawing = h("div", { class: "stack panel" }));
    try {
      await tabs[open].render(content);
    } catch (error) {
      fill(content, failure(error));
    }
    if (drawing !== content) return;
    refill(body, content);
  }

  function show(selected) {
    if (selected !== turn) body.scrollTop = 0;
    turn = selected;
    return draw();
  }

  return { element, show, focus };
}
