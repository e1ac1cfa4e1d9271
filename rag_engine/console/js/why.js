// Why this answer: the reason in plain words, and one click away the turn's `policy_debug`.

import { decisionBadges, replyBadge } from "./badges.js";
import { h } from "./ui/dom.js";
import { capital, count, decimal, duration, label, shorten, signed } from "./ui/format.js";
import { badge, disclosure, hint, json, meter, notice, pairs, section } from "./ui/widgets.js";
import { CHECKS, CONCESSIONS, MODES, NEUTRAL_FEATURES, PRESSURE_FEATURES, SLIDERS } from "./words.js";

/** A feature nearer than this to its neutral value is folded away. */
const NOTABLE = 0.15;
const MEMORY_CHARS = 280;
const CUE_CHARS = 70;

/** It stays as the user left it, from one reply to the next. */
let numbersOpen = false;

export function why({ message, policy, policy_debug: debug }) {
  const verdict = h(
    "section",
    { class: "stack" },
    h("div", { class: "row" }, replyBadge(policy)),
    h("p", { class: "verdict" }, policy.reason),
  );
  if (!debug) return [verdict, hint("The numbers behind this are shown with POLICY_DEBUG=1, while the trace is kept.")];
  const details = disclosure("The numbers", h("div", { class: "stack panel" }, numbers(message, debug)));
  details.open = numbersOpen;
  details.addEventListener("toggle", () => (numbersOpen = details.open));
  return [
    debug.errors.map(({ plugin, hook, error }) => notice("bad", `The ${plugin} plugin failed in ${hook}: ${error}`)),
    verdict,
    dispute(debug),
    neutralCheck(debug.plugins.leading),
    rules(debug),
    details,
  ];
}

export function numbers(message, debug) {
  const decided = Boolean(debug.decision?.action_class);
  return [
    decided && [decision(debug), features(message, debug), candidates(debug.critic), state(debug)],
    memories(debug.facts),
    timings(debug),
    disclosure("Whole trace", hint(h("code", {}, debug.trace_id)), json(debug)),
  ];
}

const neutralCheck = (noted) =>
  Boolean(noted?.checked) &&
  section("Neutral check", pairs({ Checked: noted.checked, Found: noted.found || null }), hint(noted.why));

function rules({ rules: attempts }) {
  const line = ({ rule, tool, result, why }) =>
    h("li", {}, h("strong", {}, rule), `${tool ? `, ${tool}` : ""}: ${result}. `, why);
  return attempts.length > 0 && section("Rules", h("ul", { class: "reasons" }, attempts.map(line)));
}

function decision({ decision, mode, experiment, arm }) {
  const terms = decision.required_concessions.map((term) => CONCESSIONS[term] ?? term);
  return section(
    "Decision",
    h("div", { class: "row" }, decisionBadges(decision), arm && badge(`${experiment}: ${arm}`)),
    mode !== "enforce" && hint(MODES[mode].meaning),
    h(
      "ul",
      { class: "reasons" },
      decision.reasons.map((reason) => h("li", {}, capital(reason))),
    ),
    terms.length > 0 && hint(`Its terms: ${terms.join(", ")}.`),
  );
}

function dispute({ decision, outcome, consulted }) {
  const stance = outcome?.stance ?? decision.dispute;
  if (!stance || (decision.stance === "none" && !Object.keys(consulted).length)) return null;
  const earlier = outcome?.previous_position !== stance.position && outcome?.previous_position;
  const answers = Object.fromEntries(Object.entries(consulted).map(([name, answer]) => [label(name), answer]));
  return section(
    stance.rule ? "The rule" : "Position in dispute",
    h("blockquote", { class: "quote" }, earlier && h("p", {}, h("del", {}, earlier)), stance.position),
    outcome?.check in CHECKS && [hint(CHECKS[outcome.check]), pairs(answers)],
  );
}

function features(message, { sd_features: values, evidence, events }) {
  const distance = (name) => Math.abs(values[name] - (NEUTRAL_FEATURES[name] ?? 0));
  const names = Object.keys(values).sort((a, b) => distance(b) - distance(a));
  const [notable, quiet] = [true, false].map((wanted) => names.filter((name) => distance(name) >= NOTABLE === wanted));
  const letters = [...message];
  const row = (name) => {
    const cues = new Set(evidence.filter((item) => item.feature === name).map((item) => cue(item, letters)));
    const tone = PRESSURE_FEATURES.includes(name) ? "warn" : "";
    return h(
      "div",
      { class: "feature" },
      meter({ label: label(name), value: values[name], mark: NEUTRAL_FEATURES[name], tone }),
      cues.size > 0 && hint([...cues].join(" · ")),
    );
  };
  return section(
    "What the message did",
    h(
      "blockquote",
      { class: "quote", dir: "auto" },
      highlighted(
        letters,
        evidence.filter((item) => notable.includes(item.feature)),
      ),
    ),
    notable.length ? notable.map(row) : hint("Nothing stands out: it reads as an ordinary message."),
    events.length > 0 &&
      h(
        "div",
        { class: "row" },
        hint("Events"),
        events.map((event) => badge(label(event.event_type))),
      ),
    quiet.length > 0 && disclosure(`${count(quiet.length, "feature")} near neutral`, quiet.map(row)),
  );
}

function cue({ source, label: name, span, text }, letters) {
  if (source === "prototype" && text) return `like “${shorten(text, CUE_CHARS)}”`;
  const words = span ? letters.slice(...span).join("") : text;
  return words ? `“${shorten(words, CUE_CHARS)}”` : name.replaceAll("_", " ");
}

// Spans count code points, as Python does, so the message comes as an array of them.
function highlighted(letters, evidence) {
  const spans = evidence.filter((item) => item.span);
  const cuts = [...new Set([0, letters.length, ...spans.flatMap((item) => item.span)])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const text = letters.slice(cuts[index], end).join("");
    const names = spans.filter(({ span }) => span[0] < end && end <= span[1]).map((item) => label(item.feature));
    return names.length ? h("mark", { title: [...new Set(names)].join(", ") }, text) : text;
  });
}

function candidates({ candidates = [], selected, fallback, reason }) {
  if (!candidates.length) return null;
  const entry = (candidate, index) => {
    const summary = [
      h("span", { class: "grow clipped" }, label(candidate.label)),
      index === selected && !fallback && badge("Sent", "good"),
      candidate.vetoed && badge("Breaks the decision", "bad"),
      h("span", { class: "number" }, decimal(candidate.total)),
    ];
    const scores = Object.entries(candidate.components).map(([name, value]) =>
      h(
        "div",
        { class: "feature" },
        meter({ label: label(name), value }),
        candidate.notes[name] && hint(candidate.notes[name]),
      ),
    );
    return disclosure(summary, h("blockquote", { class: "quote", dir: "auto" }, candidate.text), scores);
  };
  return section(
    "Candidates",
    h("div", { class: "folds" }, candidates.map(entry)),
    fallback &&
      notice("warn", "No candidate kept to the decision, so the check's answer or a fixed sentence was sent."),
    reason && hint(capital(reason)),
  );
}

function state({ mo, effective }) {
  const drive = ([name, value]) => meter({ label: label(name), value, min: -1, mark: 0, text: signed(value) });
  const slider = ([key, value]) => meter({ label: SLIDERS[key]?.name ?? key, value });
  return [
    section("MO: what the conversation has built up", Object.entries(mo).map(drive)),
    section("Sliders in effect", Object.entries(effective).map(slider)),
  ];
}

function memories(facts) {
  const entry = ({ text, personal, collection, score }) => [
    h(
      "div",
      { class: "spread" },
      badge(personal ? "Personal" : collection),
      h("span", { class: "number small" }, decimal(score)),
    ),
    h("blockquote", { class: "quote", dir: "auto" }, shorten(text, MEMORY_CHARS)),
  ];
  return section("Memories used", facts.length ? facts.map(entry) : hint("Nothing was retrieved for this message."));
}

function timings({ timings_ms: { total = 0, ...steps }, model_calls: calls }) {
  const step = ([name, ms]) => meter({ label: label(name), value: ms, max: total, text: duration(ms) });
  return section(
    "Timings",
    hint(`${duration(total)} in all, with ${count(calls, "model call")}.`),
    Object.entries(steps).map(step),
  );
}
