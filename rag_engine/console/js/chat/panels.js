// Loads a plugin's panel and gives it its context, which docs/console.md describes.

import { address, api, path } from "../api.js";
import { readDraft, writeDraft } from "../drafts.js";
import { go } from "../router.js";
import { findPersona, personaPath, session } from "../session.js";
import { confirmDeletion } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { plot } from "../ui/plot.js";
import { empty, failure, meter, notify, pairs, table } from "../ui/widgets.js";
import { preferPersona } from "./conversation.js";

const styled = new Set();

function load(name) {
  const file = (extension) => address(path`/console/panels/${name}.${extension}`).href;
  if (!styled.has(name)) document.head.append(h("link", { rel: "stylesheet", href: file("css") }));
  styled.add(name);
  return import(file("js"));
}

const contextOf = ({ conversation, turn, redraw }, definition) => ({
  user: session.user,
  persona: conversation.persona,
  thread: conversation.id,
  definition,
  turn: turn ?? null,
  debug: turn?.policy_debug ?? null,
  turns: conversation.turns,
  status: session.status,
  send: (text) => conversation.send(text),
  refresh: redraw,
  confirm: ({ title, text, action }) => confirmDeletion(title, text, action),
  chatWith(persona) {
    preferPersona(persona);
    go("chat");
  },
  ...{ api, notify, h, meter, plot, table, pairs, empty },
});

export async function renderPanel({ name }, element, place) {
  const { persona } = place.conversation;
  const [{ default: render }, { definition }] = await Promise.all([load(name), api(personaPath(persona))]);
  const draft = `panel.${name}.${persona}`;
  const redraw = () => {
    writeDraft(draft, null);
    return place.redraw();
  };
  await render(element, contextOf({ ...place, redraw }, definition));
  keepTyping(element, draft);
}

/** A panel is drawn again with every reply. What is typed in its text areas lasts until it asks for that itself. */
function keepTyping(element, draft) {
  for (const area of element.querySelectorAll("label textarea")) {
    const label = area.closest("label").firstChild.textContent;
    const typed = readDraft(draft)?.[label];
    if (typed !== undefined) {
      area.value = typed;
      area.closest("details")?.setAttribute("open", "");
    }
    area.addEventListener("input", () => writeDraft(draft, { ...readDraft(draft), [label]: area.value }));
  }
}

/** What plugins put under the conversation. */
export async function afterReply(place) {
  const context = contextOf(place, findPersona(place.conversation.persona)?.definition);
  async function part({ name }) {
    const element = h("div", { class: "stack tight" });
    await (await load(name)).afterReply?.(element, context);
    return element.hasChildNodes() && element;
  }
  return (await Promise.all(session.status.panels.map((panel) => part(panel).catch(failure)))).filter(Boolean);
}
