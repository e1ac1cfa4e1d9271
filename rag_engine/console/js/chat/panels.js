// Loads a plugin's panel and gives it its context, which docs/console.md describes.

import { address, api, path } from "../api.js";
import { personaPath, session } from "../session.js";
import { h } from "../ui/dom.js";
import { plot } from "../ui/plot.js";
import { empty, meter, notify, pairs, table } from "../ui/widgets.js";

const styled = new Set();

export async function renderPanel({ name }, element, { conversation, turn, redraw }) {
  const file = (extension) => address(path`/console/panels/${name}.${extension}`).href;
  if (!styled.has(name)) document.head.append(h("link", { rel: "stylesheet", href: file("css") }));
  styled.add(name);
  const [{ default: render }, { definition }] = await Promise.all([
    import(file("js")),
    api(personaPath(conversation.persona)),
  ]);
  await render(element, {
    user: session.user,
    persona: conversation.persona,
    thread: conversation.id,
    definition,
    debug: turn?.policy_debug ?? null,
    turns: conversation.turns,
    status: session.status,
    send: (text) => conversation.send(text),
    refresh: redraw,
    ...{ api, notify, h, meter, plot, table, pairs, empty },
  });
}
