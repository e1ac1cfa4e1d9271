// Modal questions. The browser's own <dialog> holds the focus and closes on Escape.

import { h, successorOf } from "./dom.js";
import { button, field, form } from "./widgets.js";

/** Resolves to whether the user confirmed. */
export function confirm({ title, content, action, danger = false }) {
  const opener = document.activeElement;
  const submit = button(action, null, { type: "submit", kind: danger ? "danger solid" : "primary" });
  const dialog = h(
    "dialog",
    { "aria-label": title },
    form(
      { class: "stack" },
      () => dialog.close("yes"),
      h("h2", {}, title),
      content,
      h(
        "div",
        { class: "row end" },
        button("Cancel", () => dialog.close()),
        submit,
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      // The browser gives the focus back only if the opener has not been drawn again meanwhile.
      if (!opener.isConnected) successorOf(opener, document.body)?.focus();
      resolve(dialog.returnValue === "yes");
    });
  });
}

export const confirmDeletion = (title, consequence, action = "Delete") =>
  confirm({ title, content: h("p", { class: "muted" }, consequence), action, danger: true });

/** Resolves to one line of text, or to null. */
export async function askLine({ title, name, value = "", action }) {
  const input = h("input", {
    value,
    required: true,
    maxlength: 200,
    pattern: ".*\\S.*",
    onfocus: () => input.select(),
  });
  return (await confirm({ title, content: field(name, input), action })) ? input.value.trim() : null;
}
