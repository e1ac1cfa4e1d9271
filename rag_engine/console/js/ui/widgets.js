// The small pieces that every screen, and every plugin's panel, is made of.

import { fill, h } from "./dom.js";
import { capital, decimal } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
const FIGURE = /^[-+−]?[\d.,]+%?$/;

export const button = (text, onclick, { kind = "", symbol, ...attributes } = {}) =>
  h("button", { type: "button", class: `button ${kind}`, onclick, ...attributes }, symbol && icon(symbol), text);

export const iconButton = (symbol, name, onclick, { kind = "", ...attributes } = {}) =>
  button(null, onclick, { kind: `quiet square ${kind}`, symbol, "aria-label": name, title: name, ...attributes });

export const badge = (text, tone = "", title = null) => h("span", { class: `badge ${tone}`, title }, text);

export const notice = (tone, ...content) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, content);

export const failure = (error) => notice("bad", capital(error.message));

export const empty = (title, ...text) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, text));

export const field = (name, control, hint) =>
  h("label", { class: "field" }, h("span", {}, name), control, hint && h("small", {}, hint));

/** A text area if it is given `rows`, and else one line. */
export function textInput(value, onChange, attributes = {}) {
  const oninput = ({ target }) => onChange(target.value);
  const control = h(attributes.rows ? "textarea" : "input", { ...attributes, dir: "auto", oninput });
  return Object.assign(control, { value: value ?? "" });
}

export function checkbox(name, checked, onChange) {
  const onchange = ({ target }) => onChange(target.checked);
  return h("label", { class: "row" }, h("input", { type: "checkbox", checked: Boolean(checked), onchange }), name);
}

export const hint = (...text) => h("p", { class: "muted small" }, text);

export const section = (title, ...content) => h("section", { class: "stack" }, h("h3", {}, title), content);

export const card = (title, lead, ...content) =>
  h("section", { class: "card stack" }, h("header", {}, h("h2", {}, title), lead && hint(lead)), content);

export const disclosure = (summary, ...content) =>
  h("details", {}, h("summary", {}, summary), h("div", { class: "stack" }, content));

/** Its content is fetched when it is first opened. */
export function lazyDisclosure(summary, load) {
  const element = disclosure(summary);
  element.addEventListener("toggle", async () => fill(element.lastChild, await load().catch(failure)), { once: true });
  return element;
}

export const json = (value) => h("pre", { class: "json", tabindex: 0 }, JSON.stringify(value, null, 2));

/** A form that runs `action` in place of loading another page. */
export function form(attributes, action, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    return action();
  };
  return h("form", { ...attributes, onsubmit }, content);
}

/** A bar that grows from zero, so a range that spans zero has bars on both sides of it. */
export function meter({ label, value, min = 0, max = 1, mark, text = decimal(value), tone = "" }) {
  const share = (number) => Math.min(1, Math.max(0, (number - min) / (max - min || 1))) * 100;
  const [from, to] = [share(0), share(value)].sort((a, b) => a - b);
  const range = { "aria-valuemin": min, "aria-valuemax": max, "aria-valuenow": value, "aria-valuetext": text };
  return h(
    "div",
    { class: `meter ${tone}`, role: "meter", "aria-label": label, ...range },
    h("span", {}, label),
    h(
      "span",
      { class: "track" },
      h("span", { class: "bar", style: { left: `${from}%`, width: `${to - from}%` } }),
      Number.isFinite(mark) && h("span", { class: "tick", style: { left: `${share(mark)}%` } }),
    ),
    h("span", { class: "number" }, text),
  );
}

const printed = (value) => (typeof value === "number" && !Number.isInteger(value) ? decimal(value) : (value ?? "–"));

export function table(headings, rows) {
  const align = (column) => rows.some((row) => FIGURE.test(row[column]?.textContent ?? row[column])) && "number";
  const head = headings.map((heading, column) => h("th", { scope: "col", class: align(column) }, heading));
  const cells = (row) => row.map((value, column) => h("td", { class: align(column) }, printed(value)));
  const body = rows.map((row) => h("tr", {}, cells(row)));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

export function pairs(values) {
  const pair = ([name, value]) => [
    h("dt", {}, name),
    h("dd", {}, typeof value === "boolean" ? `${value}` : printed(value)),
  ];
  return h("dl", { class: "pairs" }, Object.entries(values).map(pair));
}

export function notify(text, tone = "") {
  const toast = h("div", { class: `toast ${tone}`, onclick: () => toast.remove() }, capital(text));
  document.getElementById("toasts").replaceChildren(toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}

/** For screen readers, which would otherwise hear a streamed reply a word at a time or not at all. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}
