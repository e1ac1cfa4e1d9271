// The messages of a conversation.

import { avatar, replyBadge } from "../badges.js";
import { nameOf } from "../session.js";
import { h } from "../ui/dom.js";
import { capital } from "../ui/format.js";
import { markdown } from "../ui/markdown.js";
import { button, iconButton, notice, notify } from "../ui/widgets.js";
import { outcomeNotes } from "./outcome.js";
import { sources } from "./sources.js";

export const userMessage = (text) => h("div", { class: "said", dir: "auto" }, text);

export const replyText = (text) =>
  text
    ? markdown(text)
    : h("div", { class: "thinking", role: "img", "aria-label": "Thinking" }, h("i"), h("i"), h("i"));

function frame(persona, { kind = "Reply", badges, selected, busy }, ...content) {
  const name = nameOf(persona);
  return h(
    "article",
    {
      class: "reply",
      "aria-label": `${kind} from ${name}`,
      "aria-current": selected && "true",
      "aria-busy": busy && "true",
    },
    avatar(persona),
    h("div", { class: "stack tight" }, h("header", { class: "row" }, h("strong", {}, name), badges), content),
  );
}

export const pendingReply = (persona, body) => frame(persona, { busy: true }, body);

/** Until the first message is sent, the user may page through a card's greetings. */
export function greeting(conversation) {
  const { greeting: text, greetings, turns, persona, pending } = conversation;
  if (!text || conversation.hasEarlier) return null;
  const page = (symbol, name, step) =>
    iconButton(symbol, name, () => conversation.chooseGreeting(step), { kind: "small" });
  const pager =
    greetings.length > 1 &&
    !pending &&
    h(
      "footer",
      { class: "row" },
      page("back", "Previous greeting", -1),
      h("small", { class: "number", "aria-live": "polite" }, `${greetings.indexOf(text) + 1} of ${greetings.length}`),
      page("forward", "Next greeting", 1),
    );
  return frame(turns[0]?.persona_id ?? persona, { kind: "Greeting" }, markdown(text), pager);
}

export function reply(turn, { selected, onInspect, onRegenerate }) {
  const copy = () => navigator.clipboard.writeText(turn.answer).then(() => notify("Copied"));
  const kind = "quiet small";
  return frame(
    turn.persona_id,
    { badges: replyBadge(turn.policy), selected },
    markdown(turn.answer),
    outcomeNotes(turn),
    sources(turn.sources),
    turn.warnings?.map((warning) => notice("warn", capital(warning))),
    h(
      "footer",
      { class: "row" },
      turn.policy?.badge &&
        button("Why this answer", onInspect, { kind: `${kind} why`, symbol: "why", "data-key": turn.trace_id }),
      onRegenerate && button("Regenerate", onRegenerate, { kind, symbol: "again" }),
      navigator.clipboard && iconButton("copy", "Copy reply", copy, { kind: "small" }),
    ),
  );
}

/** Personas are isolated even within a thread, which nobody would guess from one list of messages. */
export function handover(previous, persona) {
  if (!previous || previous.persona_id === persona) return null;
  return h("p", { class: "handover" }, `${nameOf(persona)} takes over, and does not see what was said to others.`);
}

export const goneNotice = (cause, onRestart) =>
  notice(
    "bad",
    h(
      "div",
      { class: "spread" },
      h("div", {}, h("strong", {}, cause), h("p", {}, "Nothing more can be sent here. What you typed is kept.")),
      button("Start a new chat", onRestart, { kind: "small" }),
    ),
  );

export function failedTurn({ error, retry, kept }) {
  const title = error.code === "model_unavailable" ? "The model did not answer" : "No reply came";
  const text = [
    h("strong", {}, title),
    h("p", {}, capital(error.message)),
    kept && h("p", {}, "Your message is kept below."),
  ];
  return notice(
    "bad",
    h("div", { class: "spread" }, h("div", {}, text), button("Try again", retry, { kind: "small" })),
  );
}
