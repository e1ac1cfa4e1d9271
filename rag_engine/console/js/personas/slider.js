// One slider: the setpoint that its owner moves, and the offset that the persona has learned.

import { h } from "../ui/dom.js";
import { decimal, signed } from "../ui/format.js";
import { SLIDERS } from "../words.js";

const unit = (value) => Math.min(1, Math.max(0, value));

export function slider(key, value, offsets, onMove) {
  const { name, low, high } = SLIDERS[key];
  const offset = offsets[`delta_${key}`];
  const [id, ends] = [`slider-${key}`, `ends-${key}`];
  const range = { type: "range", min: 0, max: 1, step: 0.01, value };
  const input = h("input", { ...range, id, "data-key": id, "aria-describedby": ends, oninput });
  const setpoint = h("strong", { class: "number" });
  const drift = h("span", { class: "offset" });
  const rail = h("div", { class: "rail" }, h("span", { class: "band" }), h("span", { class: "effective" }), input);

  function show(set) {
    const effective = unit(set + offset);
    const places = { from: unit(set - offsets.delta_max), to: unit(set + offsets.delta_max), effective };
    for (const [place, at] of Object.entries(places)) rail.style.setProperty(`--${place}`, at);
    setpoint.textContent = decimal(set);
    drift.textContent = `learned ${signed(offset)}`;
    drift.title = `In effect: ${decimal(effective)}`;
  }

  function oninput() {
    show(input.valueAsNumber);
    onMove(input.valueAsNumber);
  }

  show(value);
  return h(
    "div",
    { class: "slider" },
    h("div", { class: "row" }, h("label", { for: id, class: "grow" }, name), drift, setpoint),
    rail,
    h("div", { id: ends, class: "spread muted small" }, h("span", {}, low), h("span", {}, high)),
  );
}
