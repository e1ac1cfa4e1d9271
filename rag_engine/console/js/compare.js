// One message to two personas, or to the bare model and a persona.

import { streamTurn } from "./api.js";
import { modeNotice, personaOptions, policyBadges } from "./badges.js";
import { replyText, userMessage } from "./chat/messages.js";
import { composer } from "./composer.js";
import { modelStatus } from "./model-status.js";
import { STARTERS } from "./samples.js";
import { nameOf, session } from "./session.js";
import { fill, h } from "./ui/dom.js";
import { announce, badge, button, disclosure, empty, failure, field, hint } from "./ui/widgets.js";
import { why } from "./why.js";

/** In place of a persona's id. */
const BARE = "";

const chosen = [BARE, "dominant"];
let typed = "";

export function compareView(_id, signal) {
  let stopper = null;
  const box = composer({ onSend: send, onStop: () => stopper.abort(), onType: (text) => (typed = text) });
  const starter = ({ name, text }) => button(name, () => send(text), { kind: "small chip", title: text });
  const invitation = h(
    "div",
    { class: "invitation" },
    empty("Nothing to compare yet", "Write a message below, or try one of these."),
    h("div", { class: "row centre" }, STARTERS.slice(1).map(starter)),
  );
  const rounds = h("div", { class: "stack loose" }, invitation);
  const update = () => box.update({ text: typed, busy: Boolean(stopper), placeholder: "Message both sides" });

  function picker(name, side) {
    const bare = h("option", { value: BARE, selected: chosen[side] === BARE }, "Bare model");
    return field(
      name,
      h("select", { onchange: ({ target }) => (chosen[side] = target.value) }, bare, personaOptions(chosen[side])),
    );
  }

  async function send(message) {
    if (stopper) return;
    stopper = new AbortController();
    if (typed.trim() === message) typed = "";
    update();
    box.focus();
    const sides = chosen.map((persona) => answer(persona, message, AbortSignal.any([signal, stopper.signal])));
    const round = h(
      "section",
      { class: "stack round" },
      userMessage(message),
      h(
        "div",
        { class: "two-up" },
        sides.map((side) => side.element),
      ),
    );
    invitation.remove();
    rounds.append(round);
    round.scrollIntoView({ block: "nearest" });
    const answered = await Promise.all(sides.map((side) => side.answered));
    if (answered.includes(false)) typed ||= message;
    else announce("Both replies are in.");
    stopper = null;
    update();
    round.scrollIntoView({ block: "nearest" });
  }

  return h(
    "div",
    { class: "talk compare", onshown: update },
    h(
      "div",
      { class: "scroll" },
      h(
        "div",
        { class: "page stack loose" },
        h(
          "header",
          {},
          h("h1", {}, "Compare"),
          hint("One message, two answers. Each side meets it fresh, with no earlier turns."),
        ),
        modeNotice(),
        h("div", { class: "two-up always" }, ["First", "Second"].map(picker)),
        rounds,
      ),
    ),
    h("footer", { class: "column stack tight" }, modelStatus(signal), box.element),
  );
}

function answer(persona, message, signal) {
  const bare = persona === BARE;
  const name = bare ? "Bare model" : nameOf(persona);
  const header = h("header", { class: "row" }, h("strong", {}, name));
  const body = h("div", { class: "stack" }, replyText(""));

  async function run() {
    try {
      const request = { user_id: session.user, message, ...(bare ? { bare } : { persona_id: persona }) };
      const reply = await streamTurn(request, { signal, onText: (text) => fill(body, replyText(text)) });
      header.append(...(bare ? [badge("No policy", "dashed")] : policyBadges(reply.policy)));
      const debug = !bare && reply.policy_debug;
      fill(
        body,
        replyText(reply.answer || " "),
        debug && disclosure("Why this answer", h("div", { class: "stack panel" }, why(message, debug))),
      );
      return true;
    } catch (error) {
      fill(body, signal.aborted ? hint("Stopped.") : failure(error));
      return false;
    }
  }

  return { element: h("article", { class: "card stack", "aria-label": name }, header, body), answered: run() };
}
