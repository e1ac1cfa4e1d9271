// Sample messages, each with the decision that the service would make at the sliders' present values.

import { api } from "../api.js";
import { decisionBadges } from "../badges.js";
import { PREVIEWS } from "../samples.js";
import { fill, h } from "../ui/dom.js";
import { announce, failure, meter, notify } from "../ui/widgets.js";

/** The foot of the window, where the save bar lies over the page. */
const COVERED_PX = 130;

const messagesOf = ({ turns }) => turns.map((content, index) => ({ role: index % 2 ? "assistant" : "user", content }));

function pointOut(name, slot) {
  const badges = [...slot.children];
  for (const badge of badges) badge.classList.add("changed");
  // On a narrow screen the samples are below the sliders, out of sight.
  const hidden = slot.getBoundingClientRect().bottom > innerHeight - COVERED_PX;
  (hidden ? notify : announce)(`${name}: ${badges.map((badge) => badge.textContent).join(", ")}`);
}

export function preview(signal) {
  const verdicts = PREVIEWS.map(() => h("span", { class: "row" }));
  const tone = h("div", { class: "tones" });
  const problem = h("div");
  const row = ({ name, turns }, index) =>
    h(
      "li",
      {},
      h("strong", {}, name),
      verdicts[index],
      h("span", { class: "muted small clipped", title: turns.at(-1) }, `“${turns.at(-1)}”`),
    );
  const element = h(
    "div",
    { class: "stack" },
    problem,
    h("ul", { class: "samples" }, PREVIEWS.map(row)),
    h("h3", {}, "Tone"),
    tone,
  );
  let wanted = null;
  let running = false;

  // A drag fires many times a second: one round is in flight at a time, and the next takes the latest values.
  async function show(draft) {
    wanted = draft;
    const { sliders, role_overlay } = draft;
    if (running) return;
    running = true;
    try {
      const evaluate = (sample) =>
        api("/policy/evaluate", { body: { messages: messagesOf(sample), sliders, role_overlay }, signal });
      draw((await Promise.all(PREVIEWS.map(evaluate))).map((answer) => answer.decision));
      fill(problem);
    } catch (error) {
      fill(problem, failure(error));
    }
    running = false;
    if (wanted !== draft) await show(wanted);
  }

  function draw(decisions) {
    decisions.forEach((decision, index) => {
      const slot = verdicts[index];
      const before = slot.textContent;
      fill(slot, decisionBadges(decision)).title = decision.reasons.join("\n");
      if (before && before !== slot.textContent) pointOut(PREVIEWS[index].name, slot);
    });
    const { firmness, warmth, length } = decisions[0].tone;
    const parts = { Firmness: firmness, Warmth: warmth, Length: length };
    fill(
      tone,
      Object.entries(parts).map(([label, value]) => meter({ label, value })),
    );
  }

  return { element, show };
}
