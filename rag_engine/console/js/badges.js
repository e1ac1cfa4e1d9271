// How a decision, a persona and the mode look wherever they appear.

import { findPersona, nameOf, session } from "./session.js";
import { h } from "./ui/dom.js";
import { badge, notice } from "./ui/widgets.js";
import { ACTIONS, BADGES, MODES, STANCES } from "./words.js";

const HUES = [185, 30, 265, 330, 75, 225, 145];

/** One for each reply. A turn of 0.1.0 whose trace has expired has none. */
export function replyBadge(policy) {
  if (!policy?.badge) return null;
  const { name, tone } = BADGES[policy.badge];
  return policy.gave_way ? badge(`${name}, gave way`, "warn", policy.reason) : badge(name, tone, policy.reason);
}

/** What the policy aimed at. That says nothing of what the reply did, so these never stand beside one. */
export const decisionBadges = ({ action_class: action, stance }) =>
  [!(action === "COMPLY" && stance in STANCES) && ACTIONS[action], STANCES[stance]]
    .filter(Boolean)
    .map(({ name, tone }) => badge(name, tone));

/** Reads a report's name for a decision, such as `COMPLY + hold`. */
export function decisionNamed(name) {
  const [action, stance] = name.split(" + ");
  return { action_class: action, stance };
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
