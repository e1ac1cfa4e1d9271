// The stance ledger: the positions that a persona has had to defend, and those its owner pinned.

import { api, path } from "../api.js";
import { isAdmin, personaPath } from "../session.js";
import { confirm, confirmDeletion } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { capital, count, decimal, when } from "../ui/format.js";
import { badge, button, card, empty, field, hint, iconButton } from "../ui/widgets.js";

export function ledger({ definition, state }, onChange) {
  const route = `${personaPath(definition.persona_id)}/stances`;
  const change = (stance, options) => api(route + path`/${stance.id}`, options).then(onChange);

  async function add() {
    const [question, position] = [h("input", { required: true }), h("textarea", { required: true, rows: 3 })];
    const content = [
      hint("A pinned stance holds in every thread, and does not expire."),
      field("Question", question),
      field("Position", position),
    ];
    if (!(await confirm({ title: "Pin a stance", content, action: "Pin" }))) return;
    await api(route, { body: { question: question.value, position: position.value } }).then(onChange);
  }

  async function remove(stance) {
    if (await confirmDeletion("Delete this stance?", stance.position)) await change(stance, { method: "DELETE" });
  }

  function entry(stance) {
    const togglePin = () => change(stance, { method: "PATCH", body: { pinned: !stance.pinned } });
    const facts = [
      `held ${count(stance.holds, "time")}`,
      `strength ${decimal(stance.strength)}`,
      `set ${when(stance.last_changed_at)}`,
    ];
    return h(
      "li",
      { class: "stack tight" },
      h(
        "div",
        { class: "spread" },
        h("strong", { class: "grow" }, stance.question),
        stance.pinned && badge("Pinned", "good"),
        isAdmin() && [
          iconButton("pin", stance.pinned ? "Unpin stance" : "Pin stance", togglePin, {
            kind: "small",
            "data-key": stance.id,
          }),
          iconButton("remove", "Delete stance", () => remove(stance), { kind: "small" }),
        ],
      ),
      h("blockquote", { class: "quote" }, stance.position),
      [...new Set([stance.reason, stance.rationale_summary])]
        .filter(Boolean)
        .map((reason) => h("p", { class: "small" }, capital(reason))),
      hint([capital(stance.kind), ...facts].join(" · ")),
    );
  }

  const fromFile = ({ question, position }) =>
    h(
      "li",
      { class: "stack tight" },
      h("div", { class: "spread" }, h("strong", { class: "grow" }, question), badge("Pinned in its file", "good")),
      h("blockquote", { class: "quote" }, position),
    );

  const stances = state.stance_commitments;
  return card(
    "Stance ledger",
    "The positions it has had to defend, and why they stand.",
    stances.length + definition.pins.length
      ? h("ul", { class: "ledger" }, definition.pins.map(fromFile), stances.map(entry))
      : empty("No stances yet", "Dispute one of its answers in a chat, and the position is entered here."),
    isAdmin() && h("footer", {}, button("Pin a stance", add, { symbol: "pin", "data-key": "add-stance" })),
  );
}
