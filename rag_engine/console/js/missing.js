// The screen for an address that names nothing, or something that is gone.

import { link } from "./router.js";
import { h } from "./ui/dom.js";

export const missing = (title, text, section, ...actions) =>
  h(
    "div",
    { class: "problem stack", role: "alert" },
    h("h1", {}, title),
    h("p", { class: "muted" }, text),
    h(
      "div",
      { class: "row centre" },
      h("a", { class: "button primary", href: link(section) }, `Go to ${section}`),
      actions,
    ),
  );
