// What is said under a reply about what became of it.

import { api, path } from "../api.js";
import { isAdmin, session } from "../session.js";
import { h } from "../ui/dom.js";
import { markdown } from "../ui/markdown.js";
import { hint, lazyDisclosure, notice } from "../ui/widgets.js";

export const cutOffNotice = (policy) =>
  policy?.cut_off && notice("warn", "This reply was cut off: the model stopped before it had finished.");

export const plainText = (text) =>
  text ? markdown(text) : hint("It has no words: it was a tool call alone, or its text was not kept.");

/** An ordinary reply gets no note. The model's own may be what a rule forbids, so a chat key does not see it. */
export function outcomeNotes({ policy, trace_id: id, plain, policy_debug: debug }) {
  if (!policy?.badge) return null;
  const notable = policy.badge !== "untouched" || policy.gave_way;
  const overruled = async () =>
    h("div", { class: "overruled", dir: "auto" }, plainText(plain ?? (await read(id, debug))));
  return [
    cutOffNotice(policy),
    notable && h("p", { class: "muted small reason" }, policy.reason),
    policy.overruled && (isAdmin() || debug) && lazyDisclosure("What the model would have said", overruled),
  ];
}

async function read(id, debug) {
  if (!isAdmin()) return debug.critic.candidates[0].text;
  return (await api(path`/reviews/${id}`, { query: { user_id: session.user } })).plain;
}
