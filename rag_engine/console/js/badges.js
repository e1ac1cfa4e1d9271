// How a decision, a persona and the mode look wherever they appear.

import { findPersona, nameOf, session } from "./session.js";
import { h } from "./ui/dom.js";
import { badge, notice } from "./ui/widgets.js";
import { ACTIONS, MODES, OUTCOMES, STANCES } from "./words.js";

const HUES = [185, 30, 265, 330, 75, 225, 145];

/** `policy` is a reply's {mode, action_class, stance, outcome, degraded}, or a Decision. */
export function policyBadges(policy) {
  if (!policy) return [];
  if (policy.degraded && policy.outcome !== "unverified") return [badge("Ungoverned", "bad", "The policy failed, so this is a plain reply")];
  // Nothing was held or changed in report mode: there is only what would have been decided.
  const reported = policy.mode === "report";
  const terms = [ACTIONS[policy.action_class], (!reported && OUTCOMES[policy.outcome]) || STANCES[policy.stance]];
  const show = ({ name, tone, meaning }) =>
    reported
      ? badge(`Would ${name.toLowerCase()}`, `dashed ${tone}`, MODES.report.meaning)
      : badge(name, tone, meaning);
  return terms.filter(Boolean).map(show);
}

/** Says so where the user would otherwise wonder why pressure works. In an experiment the mode is the arm's. */
export function modeNotice() {
  const { mode, experiment } = session.status;
  return mode !== "enforce" && !experiment && notice("warn", MODES[mode].meaning);
}

export function avatar(id) {
  const portrait = findPersona(id)?.definition.extensions.character_card?.portrait;
  if (`${portrait}`.startsWith("data:image/")) return h("img", { class: "avatar", src: portrait, alt: "" });
  const hue = HUES[[...id].reduce((sum, letter) => (sum * 46 + letter.codePointAt(0)) % 9973, 0) % HUES.length];
  const initial = (nameOf(id).match(/[\p{L}\p{N}]/u)?.[0] ?? "?").toUpperCase();
  return h("span", { class: "avatar", style: { "--hue": hue }, "aria-hidden": "true" }, initial);
}

export function personaOptions(selected) {
  const ids = session.personas.map((persona) => persona.definition.persona_id);
  // A thread may belong to an id that has no definition.
  if (selected && !ids.includes(selected)) ids.push(selected);
  return ids.map((id) => h("option", { value: id, selected: id === selected }, nameOf(id)));
}
