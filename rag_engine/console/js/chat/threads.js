// The list of the user's threads.

import { api, path } from "../api.js";
import { go, link } from "../router.js";
import { nameOf, session } from "../session.js";
import { askLine, confirmDeletion } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { count, when } from "../ui/format.js";
import { hint, iconButton } from "../ui/widgets.js";

export const titleOf = (thread) => thread.title || "Untitled";

export function threadList(threads, conversation, onChange) {
  if (!threads.length) return hint("Your conversations will be listed here.");
  const query = { user_id: session.user };

  async function rename(thread) {
    const title = await askLine({ title: "Rename thread", name: "Title", value: thread.title, action: "Rename" });
    if (!title) return;
    await api(path`/threads/${thread.thread_id}/rename`, { query, body: { title } });
    await onChange();
  }

  async function remove(thread) {
    const consequence =
      `Its ${conversation.hasEarlier ? "more than " : ""}${count(conversation.turns.length, "exchange")}, their traces and review marks, and what the persona ` +
      "remembers of them are deleted for good.";
    if (!(await confirmDeletion(`Delete “${titleOf(thread)}”?`, consequence))) return;
    conversation.stop();
    await api(path`/threads/${thread.thread_id}`, { method: "DELETE", query });
    conversation.draft = "";
    go("chat");
  }

  function item(thread) {
    const { thread_id: id, persona_id: persona } = thread;
    const open = id === conversation.id;
    const onclick = () => open && go("chat", id);
    return h(
      "li",
      {},
      h(
        "a",
        { href: link("chat", id), "aria-current": open && "true", "data-key": id, onclick },
        h("span", { class: "clipped" }, titleOf(thread)),
        h("small", { class: "clipped" }, persona && `${nameOf(persona)} · `, when(thread.updated_at)),
      ),
      open &&
        h(
          "span",
          { class: "item-actions" },
          iconButton("edit", "Rename thread", () => rename(thread), { kind: "small", "data-key": "rename" }),
          iconButton("remove", "Delete thread", () => remove(thread), { kind: "small" }),
        ),
    );
  }

  return h("ul", { class: "items" }, threads.map(item));
}
