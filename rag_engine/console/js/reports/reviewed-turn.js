// One turn under review: what led up to it, the model's reply beside the delivered one, and the owner's mark.

import { api, path } from "../api.js";
import { decisionBadges, decisionNamed, replyBadge } from "../badges.js";
import { cutOffNotice, plainText } from "../chat/outcome.js";
import { confirm, confirmDeletion } from "../ui/dialogs.js";
import { fill, h, refill } from "../ui/dom.js";
import { when } from "../ui/format.js";
import { button, failure, field, hint, lazyDisclosure, section } from "../ui/widgets.js";
import { numbers } from "../why.js";
import { REMEDIES } from "../words.js";

export function reviewedTurn(turn) {
  const { trace_id: id, user_id: user, persona_id: persona, mode, arm, message, answer, plain, policy } = turn;
  const origin = [persona, user || "no user", arm ?? mode, when(turn.created_at)].join(" · ");
  const reply = (title, text) => section(title, h("div", { class: "reviewed-text", dir: "auto" }, plainText(text)));
  const earlier = async () => {
    const { history } = await api(path`/reviews/${id}`);
    const line = ({ role, content }) => h("div", { class: role === "user" ? "said" : "quote", dir: "auto" }, content);
    return history.length ? history.map(line) : hint("Nothing that was said before is stored.");
  };
  const trace = async () => h("div", { class: "stack panel" }, numbers(message, await api(path`/traces/${id}`)));
  return h(
    "article",
    { class: "card stack", tabindex: -1, "aria-label": `Turn of ${origin}` },
    h("header", { class: "row" }, replyBadge(policy), h("span", { class: "muted small" }, origin)),
    h("p", {}, h("strong", {}, policy.reason)),
    lazyDisclosure("Earlier in the conversation", earlier),
    message ? h("div", { class: "said reviewed-text", dir: "auto" }, message) : hint("No text of this turn is kept."),
    message &&
      (plain === null
        ? reply("Delivered", answer)
        : h("div", { class: "two-up" }, reply("The model's own reply", plain), reply("Delivered", answer))),
    cutOffNotice(policy),
    turn.rules.map(({ rule, tool, result }) => hint(`Rule ${rule}${tool && `, ${tool}`}: ${result}`)),
    lazyDisclosure("The numbers", trace),
    marking(
      turn,
      turn.decision && [
        hint(mode === "report" ? "Would decide" : "Decided"),
        decisionBadges(decisionNamed(turn.decision)),
      ],
    ),
  );
}

function marking({ trace_id: id, remedies, mark }, decision) {
  const element = h("footer", { class: "stack tight marking" });
  const problem = h("div");
  /** The last answers to the dialog, which a failed save must not lose. */
  let typed = mark;

  async function save(next) {
    try {
      ({ mark } = await api(path`/reviews/${id}`, next ? { method: "PUT", body: next } : { method: "DELETE" }));
      fill(problem);
    } catch (error) {
      fill(problem, failure(error));
    }
    draw();
  }

  async function markWrong() {
    const option = (value, text) => h("option", { value, selected: value === typed?.should }, text);
    const should = h(
      "select",
      {},
      remedies.map((remedy) => option(remedy, REMEDIES[remedy])),
      h(
        "option",
        { value: "", selected: typed?.verdict === "wrong" && !typed.should },
        "Decided the same, but replied better",
      ),
    );
    const note = h("textarea", { rows: 2, maxlength: 2000, dir: "auto" }, typed?.note ?? "");
    const content = [field("It should have", should, "An exported scenario expects this."), field("Note", note)];
    if (await confirm({ title: "Mark as wrong", content, action: "Mark" }))
      await save((typed = { verdict: "wrong", should: should.value || null, note: note.value }));
  }

  async function markRight() {
    if (mark?.verdict !== "right") await save({ verdict: "right", note: mark?.note ?? "" });
  }

  async function clear() {
    if (!mark.note || (await confirmDeletion("Clear this mark and its note?", mark.note, "Clear"))) await save(null);
  }

  function draw() {
    const choice = (name, verdict, onclick, tone) => {
      const chosen = mark?.verdict === verdict;
      return button(name, onclick, { kind: `small ${chosen ? tone : ""}`, "aria-pressed": `${chosen}` });
    };
    refill(
      element,
      h(
        "div",
        { class: "row" },
        h("span", { class: "row grow" }, decision),
        mark && button("Clear", clear, { kind: "small quiet" }),
        h(
          "span",
          { class: "row" },
          choice("Right", "right", markRight, "primary"),
          choice("Wrong", "wrong", markWrong, "danger solid"),
        ),
      ),
      mark?.should && hint(`It should have: ${REMEDIES[mark.should].toLowerCase()}.`),
      mark?.note && h("p", { class: "quote small", dir: "auto" }, mark.note),
      problem,
    );
    return element;
  }

  return draw();
}
