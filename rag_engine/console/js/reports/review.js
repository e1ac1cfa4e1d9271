// The turns behind a figure, to read and to mark.

import { api, download } from "../api.js";
import { link } from "../router.js";
import { fill, h, refill } from "../ui/dom.js";
import { count, label } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { button, empty, failure, hint, notify } from "../ui/widgets.js";
import { BADGES } from "../words.js";
import { filter, pick, SCOPE, scopeFilters } from "./filters.js";
import { reviewedTurn } from "./reviewed-turn.js";

const OUTCOMES = [...Object.entries(BADGES).map(([key, { name }]) => [key, name]), ["gave_way", "Gave way"]];
const MARKS = [
  ["no", "Not yet"],
  ["right", "Right"],
  ["wrong", "Wrong"],
];
/** What only a link from a figure sets. */
const FROM_A_FIGURE = ["metric", "action", "decision", "differed", "rule_result", "mode", "experiment"];

export function reviewView(query) {
  const controls = h("div", { class: "stack" });
  const list = h("div", { class: "stack loose" });
  const total = h("p", { class: "muted small", role: "status" }, "Reading the traces…");
  let offered = { personas: [], rules: [], arms: [], figure: null };

  function change(changes) {
    query = { ...query, ...changes };
    history.replaceState(null, "", link("reports", "review", query));
    return load();
  }

  async function load() {
    const asked = query;
    drawControls();
    const page = await api("/reviews", { query }).catch((error) => ({ error }));
    if (asked !== query) return;
    total.textContent = page.error ? "" : `${count(page.total, "turn")}, newest first.`;
    if (page.error) return fill(list, failure(page.error));
    offered = page;
    drawControls();
    fill(list, page.total ? items(page) : empty("No turn matches", "Take a filter away, or choose a longer period."));
  }

  function items({ turns, more }) {
    async function older({ currentTarget: control }) {
      control.disabled = true;
      try {
        const page = await api("/reviews", { query: { ...query, before: turns.at(-1).trace_id } });
        const added = items(page);
        control.replaceWith(...added);
        added[0]?.focus();
      } finally {
        control.disabled = false;
      }
    }
    return [...turns.map(reviewedTurn), ...(more ? [button("Show older turns", older)] : [])];
  }

  async function exportMarks() {
    const { file, headers } = await download("/reviews/scenarios", query, "marked.jsonl");
    const [written, left] = [(await file.text()).split("\n").length - 1, Number(headers.get("X-Left-Out"))];
    const rest = left ? ` Left out, with no text or no other decision to test: ${count(left, "mark")}.` : "";
    notify(written || left ? `Exported ${count(written, "scenario")}.${rest}` : "None of these turns is marked yet");
  }

  function chip(key) {
    const text =
      {
        metric: offered.figure ?? label(query[key]),
        differed: "Replies that did otherwise",
        experiment: query[key] ? `Experiment: ${query[key]}` : "Outside experiments",
      }[key] ?? `${label(key)}: ${query[key].toLowerCase()}`;
    const attributes = { kind: "small chip", "aria-label": `Remove the filter ${text}` };
    return button([text, icon("close")], () => change({ [key]: undefined }), attributes);
  }

  function drawControls() {
    const named = (names) => names.map((name) => [name, name]);
    refill(
      controls,
      h(
        "header",
        { class: "page-head" },
        h(
          "a",
          {
            class: "button quiet square",
            href: link("reports", null, pick(query, SCOPE)),
            "aria-label": "Back to reports",
          },
          icon("back"),
        ),
        h("div", { class: "grow" }, h("h1", {}, "Review"), hint("Was each decision right?")),
        button("Export scenarios", exportMarks, { symbol: "download" }),
      ),
      h(
        "div",
        { class: "row filters" },
        filter("Outcome", "outcome", OUTCOMES, query, change),
        filter("Rule", "rule", named(offered.rules), query, change),
        filter("Arm", "arm", named(offered.arms), query, change),
        filter("Marked", "marked", MARKS, query, change),
        scopeFilters(query, change, offered.personas),
      ),
      h("div", { class: "row" }, FROM_A_FIGURE.filter((key) => query[key] !== undefined).map(chip), total),
    );
  }

  load();
  return h("div", { class: "scroll" }, h("div", { class: "page stack loose" }, controls, list));
}
