// The report-only and A/B reports: each group's decisions, and each metric with its interval.

import { api } from "./api.js";
import { personaOptions } from "./badges.js";
import { session } from "./session.js";
import { fill, h } from "./ui/dom.js";
import { capital, count, decimal, duration, label, percent } from "./ui/format.js";
import { badge, card, disclosure, empty, failure, field, hint, notice, table } from "./ui/widgets.js";
import { ACTIONS, MODES } from "./words.js";

const PERIODS = { "": "All time", 1: "Last day", 7: "Last 7 days", 30: "Last 30 days" };
const UNITS = { share: percent, ms: duration, number: decimal };

export function reportsView() {
  const option = ([value, name]) => h("option", { value }, name);
  const users = h(
    "select",
    {},
    [
      ["", "All"],
      [session.user, session.user],
    ].map(option),
  );
  const persona = h("select", {}, option(["", "All"]), personaOptions());
  const days = h(
    "select",
    {},
    Object.entries(PERIODS)
      .sort(([a], [b]) => a - b)
      .map(option),
  );
  const body = h("div", { class: "stack loose" }, h("progress", { "aria-label": "Reading the traces" }));
  let latest;

  async function load() {
    const query = (latest = {
      user_id: users.value || null,
      persona_id: persona.value || null,
      days: days.value || null,
    });
    const content = await api("/reports", { query }).then(describe, failure);
    if (query === latest) fill(body, content);
  }

  // A report reads every trace of its period, so the screen does not wait for it.
  load();
  const heading = h(
    "div",
    { class: "grow" },
    h("h1", {}, "Reports"),
    hint("What was decided, by mode and by experiment arm."),
  );
  const filters = h(
    "div",
    { class: "row filters", onchange: load },
    field("Users", users),
    field("Persona", persona),
    field("Period", days),
  );
  return h(
    "div",
    { class: "scroll" },
    h("div", { class: "page stack loose" }, h("header", { class: "page-head" }, heading, filters), body),
  );
}

function describe(report) {
  if (!report.turns) {
    const [mode, experiment] = ["POLICY_MODE=report", "POLICY_EXPERIMENT"].map((name) => h("code", {}, name));
    return empty(
      "No turns to report on",
      "Chat for a while. With ",
      mode,
      " this shows what would have been decided; with ",
      experiment,
      " it compares the arms.",
    );
  }
  const measured = report.metrics.filter(({ key }) =>
    report.groups.some((group) => Number.isFinite(group.metrics[key]?.value)),
  );
  const lead = `${count(report.turns, "turn")} from ${count(report.users, "user")}.`;
  return [
    report.notes.length > 0 &&
      notice(
        "",
        report.notes.map((note) => h("p", {}, note)),
      ),
    card("Decisions", lead, report.groups.map(decisions)),
    h(
      "div",
      { class: "metrics" },
      measured.map((metric) => intervals(metric, report)),
    ),
    hint(
      `A dot is the value, and a line its ${percent(report.confidence)} interval where there are enough users for one.`,
    ),
  ];
}

function decisions({ name, mode, turns, actions, decisions: kinds }) {
  const taken = Object.entries(actions).filter(([, times]) => times > 0);
  const total = taken.reduce((sum, [, times]) => sum + times, 0);
  const colour = (action) => `action-${action.toLowerCase()}`;
  const part = ([action, times]) => h("span", { class: colour(action), style: { flexGrow: times } });
  const key = ([action, times]) =>
    h("li", { class: colour(action) }, ACTIONS[action].name, h("span", { class: "number" }, percent(times / total)));
  return h(
    "div",
    { class: "stack tight" },
    h(
      "div",
      { class: "spread" },
      h("span", { class: "row" }, h("strong", {}, name), badge(MODES[mode].name, MODES[mode].tone)),
      h("span", { class: "muted small" }, count(turns, "turn")),
    ),
    total
      ? [h("div", { class: "shares" }, taken.map(part)), h("ul", { class: "legend" }, taken.map(key)), breakdown(kinds)]
      : hint("No policy ran."),
  );
}

function breakdown(kinds) {
  const row = ({ decision, turns, reply_differed: { value } }) => [
    label(decision),
    turns,
    value === null ? null : percent(value),
  ];
  return disclosure("By decision", table(["Decision", "Turns", "Replies that did otherwise"], kinds.map(row)));
}

function intervals({ key, label: title, unit, description, better }, { groups, baseline }) {
  const format = UNITS[unit];
  const ends = groups
    .flatMap(({ metrics }) => [metrics[key]?.low, metrics[key]?.value, metrics[key]?.high])
    .filter(Number.isFinite);
  const [min, max] = [Math.min(0, ...ends), Math.max(unit === "ms" ? 0 : 1, ...ends)];
  const place = (value) => (100 * (value - min)) / (max - min || 1);
  const withSign = (value) => `${value < 0 ? "−" : "+"}${format(Math.abs(value)).replace("%", " pts")}`;
  const range = ({ low, high }, show) => (Number.isFinite(low) ? ` (${show(low)} to ${show(high)})` : "");

  function row({ name, metrics, differences }) {
    const { value, low, high, n } = metrics[key] ?? {};
    const known = Number.isFinite(value);
    const difference = differences[key];
    return h(
      "div",
      { class: "interval" },
      h(
        "div",
        { class: "spread" },
        h("span", { class: "clipped" }, name),
        h("strong", { class: "number" }, known ? format(value) : "–"),
      ),
      known && [
        h(
          "div",
          { class: "axis" },
          Number.isFinite(low) &&
            h("span", { class: "whisker", style: { left: `${place(low)}%`, right: `${100 - place(high)}%` } }),
          h("span", { class: "dot", style: { left: `${place(value)}%` } }),
        ),
        hint(`n = ${n.toLocaleString()}${range({ low, high }, format)}`),
        Number.isFinite(difference?.value) &&
          hint(`${withSign(difference.value)} against ${baseline}${range(difference, withSign)}`),
      ],
    );
  }

  return card(title, [description, better && ` ${capital(better)} is better.`], groups.map(row));
}
