// Which collections of the corpus a persona may quote.

import { api } from "../api.js";
import { isAdmin } from "../session.js";
import { h, refill } from "../ui/dom.js";

/** `chosen` is a list of names, or null for every collection. */
export function collectionsField(chosen, onChange) {
  const element = h("div", { class: "row" });
  let known = chosen ?? [];

  function choose(names) {
    onChange((chosen = names));
    draw();
  }

  function draw() {
    const box = (label, key, checked, onchange) =>
      h(
        "label",
        { class: "row" },
        h("input", { type: "checkbox", checked, disabled: !isAdmin(), onchange, "data-key": key }),
        label,
      );
    const toggled = (name) => known.filter((each) => chosen.includes(each) !== (each === name));
    refill(
      element,
      box("Every collection", "*", chosen === null, () => choose(chosen === null ? [] : null)),
      chosen && known.map((name) => box(name, name, chosen.includes(name), () => choose(toggled(name)))),
    );
  }

  draw();
  if (isAdmin()) {
    api("/corpus").then(({ collections }) => {
      known = [...new Set([...known, ...collections])];
      draw();
    });
  }
  return element;
}
