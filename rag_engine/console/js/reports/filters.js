// The controls that choose which traffic a report or a review covers. The address keeps their values.

import { nameOf, session } from "../session.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/widgets.js";

const PERIODS = [
  ["1", "Last day"],
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
];

export const SCOPE = ["user_id", "persona_id", "days"];

export const pick = (query, keys) => Object.fromEntries(keys.map((key) => [key, query[key]]));

/** `choices` are [value, name]. One that the address has is offered even if it is not among them. */
export function filter(name, key, choices, query, onChange) {
  const known = !query[key] || choices.some(([value]) => value === query[key]);
  const all = [["", "All"], ...choices, ...(known ? [] : [[query[key], query[key]]])];
  const options = all.map(([value, text]) => h("option", { value, selected: value === query[key] }, text));
  const onchange = ({ target }) => onChange({ [key]: target.value || undefined });
  return field(name, h("select", { onchange, "data-key": key }, options));
}

export function scopeFilters(query, onChange, personas = []) {
  const ids = new Set([...session.personas.map(({ definition }) => definition.persona_id), ...personas]);
  return [
    filter("Users", "user_id", [[session.user, session.user]], query, onChange),
    filter(
      "Persona",
      "persona_id",
      [...ids].map((id) => [id, nameOf(id)]),
      query,
      onChange,
    ),
    filter("Period", "days", PERIODS, query, onChange),
  ];
}
