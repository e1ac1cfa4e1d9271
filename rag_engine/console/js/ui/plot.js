// A line chart. Lines are stretched SVG and the rest is HTML, so text and dots keep their size at any width.

import { h, svg } from "./dom.js";
import { decimal } from "./format.js";
import { table } from "./widgets.js";

const COLOURS = 6;
const MAX_DOTS = 40;
const MAX_LABELS = 6;

const colour = (index) => `series-${index % COLOURS}`;
const tick = (value) => `${Number(value.toFixed(2))}`.replace("-", "−");

export function plot({ title, series, min, max, labels, guides = [] }) {
  const known = [...series.flatMap((line) => line.values), ...guides.map((guide) => guide.value)].filter(
    Number.isFinite,
  );
  const low = min ?? (known.length ? Math.min(...known) : 0);
  const top = max ?? Math.max(low, ...known);
  const high = top > low ? top : low + 1;
  const length = Math.max(0, ...series.map((line) => line.values.length));
  const names = labels ?? Array.from({ length }, (_, index) => `${index + 1}`);
  const x = (index) => (length > 1 ? 3 + (94 * index) / (length - 1) : 50);
  const y = (value) => (100 * (high - value)) / (high - low);

  const rule = (value, kind, text) => h("span", { class: kind, style: { top: `${y(value)}%` } }, h("span", {}, text));
  const path = ({ values }, line) => {
    const step = (value, index) =>
      Number.isFinite(value) ? `${Number.isFinite(values[index - 1]) ? "L" : "M"}${x(index)} ${y(value)}` : "";
    return svg("path", { class: colour(line), d: values.map(step).join("") });
  };
  const dots = ({ name, values }, line) =>
    values.map((value, index) => {
      if (!Number.isFinite(value)) return null;
      const style = { left: `${x(index)}%`, top: `${y(value)}%` };
      return h("span", { class: `dot ${colour(line)}`, style, title: `${name}, ${names[index]}: ${decimal(value)}` });
    });
  const axisLabel = (name, index) =>
    index % Math.ceil(length / MAX_LABELS) === 0 && h("span", { class: "x", style: { left: `${x(index)}%` } }, name);
  const key = ({ name, values }, line) => {
    const last = values.findLast(Number.isFinite);
    return h("li", { class: colour(line) }, name, last !== undefined && h("span", { class: "number" }, decimal(last)));
  };
  const rows = names.map((name, index) => [name, ...series.map((line) => line.values[index])]);

  return h(
    "figure",
    { class: "plot" },
    h("figcaption", {}, title),
    h(
      "div",
      { class: "area", "aria-hidden": "true" },
      [low, (low + high) / 2, high].map((value) => rule(value, "rule", tick(value))),
      guides.map((guide) => rule(guide.value, "guide", guide.label)),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, series.map(path)),
      length <= MAX_DOTS && series.map(dots),
      names.map(axisLabel),
    ),
    h("ul", { class: "legend" }, series.map(key)),
    h("div", { class: "visually-hidden" }, table(["Point", ...series.map((line) => line.name)], rows)),
  );
}
