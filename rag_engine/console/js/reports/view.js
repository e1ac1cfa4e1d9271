// The report-only and A/B reports: each group's decisions, and each metric with its interval.

import { api } from "../api.js";
import { decisionBadges, decisionNamed } from "../badges.js";
import { missing } from "../missing.js";
import { link } from "../router.js";
import { fill, h } from "../ui/dom.js";
import { capital, count, decimal, duration, percent } from "../ui/format.js";
import { badge, card, disclosure, empty, failure, hint, notice, table } from "../ui/widgets.js";
import { ACTIONS, BADGES, MODES } from "../words.js";
import { pick, SCOPE, scopeFilters } from "./filters.js";
import { reviewView } from "./review.js";

const UNITS = { share: percent, ms: duration, number: decimal };

export function reportsView(id, _signal, query) {
  if (id)
    return id === "review"
      ? reviewView(query)
      : missing("There is no such report", "The address may be mistyped.", "reports");
  const body = h("div", { class: "stack loose" }, h("progress", { "aria-label": "Reading the traces" }));
  const review = h("a", { class: "button primary" }, "Review decisions");

  async function load(changes) {
    const scope = (query = pick({ ...query, ...changes }, SCOPE));
    if (changes) history.replaceState(null, "", link("reports", null, scope));
    review.href = link("reports", "review", scope);
    // Each figure links to the turns behind it.
    const behind = ({ mode, experiment, arm }, narrowed, ...content) =>
      h(
        "a",
        {
          class: "figure",
          href: link("reports", "review", { ...scope, mode, experiment: experiment ?? "", arm, ...narrowed }),
        },
        content,
      );
    const content = await api("/reports", { query }).then((report) => describe(report, behind), failure);
    if (scope === query) fill(body, content);
  }

  // A report reads every trace of its period, so the screen does not wait for it.
  load();
  const heading = h("div", { class: "grow" }, h("h1", {}, "Reports"), hint("A figure opens the turns behind it."));
  const filters = h("div", { class: "row filters" }, scopeFilters(query, load), review);
  return h(
    "div",
    { class: "scroll" },
    h("div", { class: "page stack loose" }, h("header", { class: "page-head" }, heading, filters), body),
  );
}

function describe(report, behind) {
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
    card(
      "Replies and decisions",
      lead,
      report.groups.map((group) => decisions(group, behind)),
    ),
    h(
      "div",
      { class: "metrics" },
      measured.map((metric) => intervals(metric, report, behind)),
    ),
    hint(
      `A dot is the value, and a line its ${percent(report.confidence)} interval where there are enough users for one.`,
    ),
  ];
}

function decisions(group, behind) {
  const { name, mode, turns, actions, badges, gave_way: gaveWay } = group;
  const taken = Object.entries(actions).filter(([, times]) => times > 0);
  const total = taken.reduce((sum, [, times]) => sum + times, 0);
  const colour = (action) => `action-${action.toLowerCase()}`;
  const part = ([action, times]) => h("span", { class: colour(action), style: { flexGrow: times } });
  const key = ([action, times]) =>
    h("li", { class: colour(action) }, behind(group, { action }, `${ACTIONS[action].name} ${percent(times / total)}`));
  const outcome = (key, { name, tone }, times) =>
    times > 0 && behind(group, { outcome: key }, badge(`${name} ${times.toLocaleString()}`, tone));
  return h(
    "div",
    { class: "stack tight" },
    h(
      "div",
      { class: "spread" },
      h("span", { class: "row" }, h("strong", {}, name), badge(MODES[mode].name, MODES[mode].tone)),
      h("span", { class: "muted small" }, behind(group, {}, count(turns, "turn"))),
    ),
    h(
      "div",
      { class: "row" },
      Object.entries(badges).map(([key, times]) => outcome(key, BADGES[key], times)),
      outcome("gave_way", { name: "Gave way", tone: "warn" }, gaveWay),
    ),
    total
      ? [
          h("div", { class: "shares" }, taken.map(part)),
          h("ul", { class: "legend" }, taken.map(key)),
          breakdown(group, behind),
        ]
      : hint("No policy ran."),
    group.rules?.length > 0 && rules(group, behind),
  );
}

function breakdown(group, behind) {
  const row = ({ decision, turns, reply_differed: { value } }) => [
    h("span", { class: "row" }, decisionBadges(decisionNamed(decision))),
    behind(group, { decision }, turns.toLocaleString()),
    value === null ? null : behind(group, { decision, differed: true }, percent(value)),
  ];
  return disclosure(
    "By decision",
    table(["Decision", "Turns", "Replies that did otherwise"], group.decisions.map(row)),
  );
}

function rules(group, behind) {
  const results = ["stopped", "held", "allowed", "unverified", "broken"];
  const row = ({ persona, rule, ...counts }) => {
    const figure = (times, result) =>
      times && behind(group, { persona_id: persona, rule, rule_result: result }, times.toLocaleString());
    return [persona, rule, figure(counts.attempts), ...results.map((result) => figure(counts[result], result))];
  };
  return disclosure("By rule", table(["Persona", "Rule", "Attempts", ...results.map(capital)], group.rules.map(row)));
}

function intervals({ key, label: title, unit, description, better }, { groups, baseline }, behind) {
  const format = UNITS[unit];
  const ends = groups
    .flatMap(({ metrics }) => [metrics[key]?.low, metrics[key]?.value, metrics[key]?.high])
    .filter(Number.isFinite);
  const [min, max] = [Math.min(0, ...ends), Math.max(unit === "ms" ? 0 : 1, ...ends)];
  const place = (value) => (100 * (value - min)) / (max - min || 1);
  const withSign = (value) => `${value < 0 ? "−" : "+"}${format(Math.abs(value)).replace("%", " pts")}`;
  const range = ({ low, high }, show) => (Number.isFinite(low) ? ` (${show(low)} to ${show(high)})` : "");

  function row(group) {
    const { name, metrics, differences } = group;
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
        h("strong", { class: "number" }, known ? behind(group, { metric: key }, format(value)) : "–"),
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
