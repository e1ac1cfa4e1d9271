// What a persona has learned, the way to clear it, and its records as JSON.

import { api } from "../api.js";
import { isAdmin, nameOf, personaPath } from "../session.js";
import { confirm } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { count, label, signed } from "../ui/format.js";
import { badge, button, card, disclosure, hint, json, meter, notify } from "../ui/widgets.js";
import { RESET_PARTS, SLIDERS } from "../words.js";

export function learned({ definition, state: { stats, learned_offsets: offsets } }, onChange) {
  const offset = ([key, { name }]) => {
    const value = offsets[`delta_${key}`];
    return meter({ label: name, value, min: -offsets.delta_max, max: offsets.delta_max, mark: 0, text: signed(value) });
  };
  const events = Object.entries(stats.events).map(([event, times]) => badge(`${label(event)} ${times}`));
  return card(
    "Learned",
    `From ${count(stats.turns, "turn")}. Offsets fade, and stay within ±${offsets.delta_max}.`,
    Object.entries(SLIDERS).map(offset),
    events.length > 0 && h("div", { class: "row" }, events),
    isAdmin() &&
      h(
        "footer",
        {},
        button("Reset", () => reset(definition.persona_id, onChange), { symbol: "again", "data-key": "reset" }),
      ),
  );
}

async function reset(id, onChange) {
  const boxes = Object.keys(RESET_PARTS).map((value) => h("input", { type: "checkbox", value, checked: true }));
  const content = [
    hint("What you tick is lost for good. Its definition, its pins and its memory are not touched."),
    h(
      "div",
      { class: "stack tight" },
      boxes.map((box) => h("label", { class: "row" }, box, RESET_PARTS[box.value])),
    ),
  ];
  if (!(await confirm({ title: `Reset what ${nameOf(id)} has learned`, content, action: "Reset", danger: true })))
    return;
  const parts = boxes.filter((box) => box.checked).map((box) => box.value);
  // To the service, no parts means all of them.
  if (!parts.length) return notify("Nothing was chosen, so nothing was reset");
  await api(`${personaPath(id)}/reset`, { body: { parts } });
  await onChange();
  notify("Reset");
}

export const records = ({ definition, state, effective }) =>
  card(
    "As JSON",
    null,
    h(
      "div",
      { class: "folds" },
      disclosure("Definition card", json(definition)),
      disclosure("State card", json(state)),
      disclosure("Effective parameters", json(effective)),
    ),
  );
