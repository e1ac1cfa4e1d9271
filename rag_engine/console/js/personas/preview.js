// Sample messages, each with the decision that the service would make at the sliders' present values.

import { api } from "../api.js";
import { policyBadges } from "../badges.js";
import { PREVIEWS } from "../samples.js";
import { fill, h } from "../ui/dom.js";
import { failure, meter } from "../ui/widgets.js";

const messagesOf = ({ turns }) => turns.map((content, index) => ({ role: index % 2 ? "assistant" : "user", content }));

export function preview(signal) {
  const verdicts = PREVIEWS.map(() => h("span", { class: "row" }));
  const tone = h("div", { class: "tones" });
  const problem = h("div");
  const row = ({ name, turns }, index) =>
    h("li", {}, h("strong", {}, name), verdicts[index], h("span", { class: "muted small clipped", title: turns.at(-1) }, `“${turns.at(-1)}”`));
  const element = h("div", { class: "stack" }, problem, h("ul", { class: "samples" }, PREVIEWS.map(row)), tone);
  let wanted = null;
  let running = false;

  // A drag fires many times a second: one round is in flight at a time, and the next takes the latest values.
  async function show(sliders) {
    wanted = sliders;
    if (running) return;
    running = true;
    try {
      const evaluate = (sample) => api("/policy/evaluate", { body: { messages: messagesOf(sample), sliders }, signal });
      draw((await Promise.all(PREVIEWS.map(evaluate))).map((answer) => answer.decision));
      fill(problem);
    } catch (error) {
      fill(problem, failure(error));
    }
    running = false;
    if (wanted !== sliders) await show(wanted);
  }

  function draw(decisions) {
    decisions.forEach((decision, index) => {
      const slot = verdicts[index];
      const before = slot.textContent;
      fill(slot, policyBadges(decision)).title = decision.reasons.join("\n");
      if (before && before !== slot.textContent) for (const badge of slot.children) badge.classList.add("changed");
    });
    const { firmness, warmth, length } = decisions[0].tone;
    const parts = { Firmness: firmness, Warmth: warmth, Length: length };
    fill(tone, Object.entries(parts).map(([label, value]) => meter({ label, value })));
  }

  return { element, show };
}
