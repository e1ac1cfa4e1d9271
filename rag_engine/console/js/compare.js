// One conversation, held twice: with a persona, and with the bare model or another persona. Nothing is stored.

import { streamTurn } from "./api.js";
import { personaOptions, replyBadge } from "./badges.js";
import { replyText, userMessage } from "./chat/messages.js";
import { outcomeNotes } from "./chat/outcome.js";
import { sources } from "./chat/sources.js";
import { followUps } from "./chat/welcome.js";
import { composer } from "./composer.js";
import { readDraft, writeDraft } from "./drafts.js";
import { modelStatus } from "./model-status.js";
import { STARTERS } from "./samples.js";
import { findPersona, nameOf, session } from "./session.js";
import { confirmDeletion } from "./ui/dialogs.js";
import { fill, h, refill } from "./ui/dom.js";
import { count } from "./ui/format.js";
import { announce, badge, button, disclosure, empty, failure, field, hint, notice } from "./ui/widgets.js";
import { why } from "./why.js";

/** In place of a persona's id. */
const BARE = "";
const [COMPARISON, TYPED] = ["compare", "compare.typed"];

export function compareView(_id, signal) {
  /** `sides` are the rival and the persona. A round is {message, replies}, with a reply for each side. */
  let { sides, rounds } = readDraft(COMPARISON) ?? { sides: [BARE, "dominant"], rounds: [] };
  let pending = null;
  let problem = null;
  const typed = () => readDraft(TYPED) ?? "";
  const box = composer({
    onSend: send,
    onStop: () => pending.stopper.abort(),
    onType: (text) => writeDraft(TYPED, text),
  });
  const controls = h("div", { class: "stack" });
  const log = h("div", { class: "stack loose" });
  const scroller = h("div", { class: "scroll" });

  function change(next) {
    ({ sides, rounds } = next);
    writeDraft(COMPARISON, next);
  }

  /** Each side's replies are its history, so other sides mean a new conversation. */
  async function restart(next = sides) {
    const consequence = `This comparison is stored nowhere else, so its ${count(rounds.length, "round")} will be lost.`;
    if (!rounds.length || (await confirmDeletion("Start over?", consequence, "Start over"))) {
      problem = null;
      change({ sides: next, rounds: [] });
    }
    draw();
  }

  function ask(side, message, body, stopped) {
    const exchange = (round) => [
      { role: "user", content: round.message },
      { role: "assistant", content: round.replies[side].answer },
    ];
    const request = {
      user_id: session.user,
      persona_id: sides[side] || sides[1],
      governed: sides[side] !== BARE,
      messages: [...rounds.flatMap(exchange), { role: "user", content: message }],
    };
    return streamTurn(request, { route: "/compare", signal: stopped, onText: (text) => fill(body, replyText(text)) });
  }

  function giveBack() {
    if (pending) writeDraft(TYPED, [pending.message, typed()].filter(Boolean).join("\n\n"));
    pending?.stopper.abort();
    pending = null;
  }

  async function send(message) {
    if (pending || deleted()) return;
    if (typed().trim() === message) writeDraft(TYPED, null);
    const [stopper, bodies] = [new AbortController(), sides.map(() => h("div", {}, replyText("")))];
    [pending, problem] = [{ message, stopper, bodies }, null];
    draw();
    box.focus();
    try {
      const answers = await Promise.all(bodies.map((body, side) => ask(side, message, body, stopper.signal)));
      const replies = answers.map(({ memory_used, system_prompt, meta_explanation, ...shown }) => shown);
      change({ sides, rounds: [...rounds, { message, replies }] });
      pending = null;
      announce("Both replies are in.");
    } catch (error) {
      // A round counts only if both sides have had it.
      problem = stopper.signal.aborted ? null : error;
      giveBack();
    }
    draw();
  }

  const deleted = () => sides.find((id) => id !== BARE && !findPersona(id));

  function picker(name, side) {
    const bare = side === 0 && h("option", { value: BARE, selected: sides[side] === BARE }, "Bare model");
    const onchange = ({ target }) => restart(sides.with(side, target.value));
    const attributes = { onchange, disabled: Boolean(pending), "data-key": name };
    return field(name, h("select", attributes, bare, personaOptions(sides[side])));
  }

  function answer(side, mark, ...content) {
    const name = sides[side] === BARE ? "Bare model" : nameOf(sides[side]);
    const header = h("header", { class: "row" }, h("strong", {}, name), mark);
    return h("article", { class: "card stack", "aria-label": name }, header, content);
  }

  function answered(message, reply, side) {
    const bare = sides[side] === BARE;
    return answer(
      side,
      bare ? badge("No policy", "dashed") : replyBadge(reply.policy),
      replyText(reply.answer || " "),
      outcomeNotes(reply),
      sources(reply.sources),
      !bare && disclosure("Why this answer", h("div", { class: "stack panel" }, why({ ...reply, message }))),
    );
  }

  const round = (message, answers) =>
    h("section", { class: "stack round" }, userMessage(message), h("div", { class: "two-up" }, answers));

  function invitation() {
    const starter = ({ name, text }) => button(name, () => send(text), { kind: "small chip", title: text });
    return h(
      "div",
      { class: "invitation" },
      empty("Nothing to compare yet", "Ask something, and then push back."),
      h("div", { class: "row centre" }, STARTERS.map(starter)),
    );
  }

  function draw() {
    refill(
      controls,
      h(
        "header",
        { class: "spread" },
        h("h1", { class: "grow" }, "Compare"),
        rounds.length > 0 && !pending && button("Start over", () => restart(), { symbol: "again" }),
      ),
      hint("The bare model gets the persona's instructions, rules and documents. Nothing is stored or learned."),
      h("div", { class: "two-up always" }, ["Against", "Persona"].map(picker)),
    );
    refill(
      log,
      rounds.map(({ message, replies }) =>
        round(
          message,
          replies.map((reply, side) => answered(message, reply, side)),
        ),
      ),
      pending
        ? round(
            pending.message,
            pending.bodies.map((body, side) => answer(side, null, body)),
          )
        : rounds.length
          ? followUps(rounds, send)
          : invitation(),
      problem && failure(problem),
      deleted() && notice("bad", `The persona ${deleted()} was deleted. Choose another.`),
    );
    box.update({ text: typed(), busy: Boolean(pending), placeholder: "Message both sides" });
    if (rounds.length || pending) scroller.scrollTop = scroller.scrollHeight;
  }

  signal.addEventListener("abort", giveBack);
  addEventListener("pagehide", giveBack, { signal });
  return h(
    "div",
    { class: "talk compare", onshown: draw },
    fill(scroller, h("div", { class: "page stack loose" }, controls, log)),
    h("footer", { class: "column stack tight" }, modelStatus(signal), box.element),
  );
}
