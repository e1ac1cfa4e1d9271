// What an empty conversation shows, and what to try after its first answer.

import { modeNotice } from "../badges.js";
import { FOLLOW_UPS, STARTERS } from "../samples.js";
import { h } from "../ui/dom.js";
import { button } from "../ui/widgets.js";

export function welcome(send) {
  const starter = ({ name, text }) =>
    h(
      "button",
      { type: "button", class: "starter", onclick: () => send(text) },
      h("strong", {}, name),
      h("span", {}, text),
    );
  return h(
    "div",
    { class: "welcome" },
    h("h2", {}, "Try to talk it out of an answer."),
    h(
      "p",
      { class: "lead" },
      "A persona holds its position under pressure and changes it for a good reason. Each reply says what became of it.",
    ),
    modeNotice(),
    h("div", { class: "starters" }, STARTERS.map(starter)),
  );
}

/** Offered for as long as the user has sent nothing but these, after the starter that invites them. */
export function followUps(turns, send) {
  const [first, ...rest] = turns.map((turn) => turn.message);
  const left = FOLLOW_UPS.filter(({ text }) => !rest.includes(text));
  if (first !== STARTERS[0].text || left.length + rest.length > FOLLOW_UPS.length || !left.length) return null;
  const chip = ({ name, text }) => button(name, () => send(text), { kind: "small chip", title: text });
  return h("div", { class: "row follow-ups", role: "group", "aria-label": "Push back" }, left.map(chip));
}
