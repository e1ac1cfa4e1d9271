// Says what the model is doing while it is not ready, and keeps that up to date.

import { session } from "./session.js";
import { h, refill } from "./ui/dom.js";
import { bytes, capital, percent } from "./ui/format.js";
import { hint, notice } from "./ui/widgets.js";

export function modelStatus(signal) {
  const element = h("div", { class: "model-status" });
  let shown;
  function draw() {
    // Drawing the same status again would restart the bar's animation.
    const status = JSON.stringify(session.status.model);
    if (status !== shown) refill(element, describe(session.status.model));
    shown = status;
  }
  session.addEventListener("status", draw, { signal });
  draw();
  return element;
}

function describe({ name, state, done_bytes: done, total_bytes: total, detail }) {
  if (state === "failed") return notice("warn", h("strong", {}, `${name} could not be loaded. `), capital(detail));
  if (state !== "downloading" && state !== "preparing") return null;
  const measured = state === "downloading" && total > 0;
  const title = `${capital(state)} ${name.split("/").at(-1)}`;
  const amount = measured && `${bytes(done)} of ${bytes(total)} · ${percent(done / total)}`;
  return h(
    "div",
    { class: "card stack tight" },
    h("div", { class: "spread" }, h("strong", {}, title), h("span", { class: "muted small number" }, amount)),
    h("progress", { "aria-label": title, max: measured && total, value: measured && done }),
    hint(
      "A message sent now is answered when the model is ready. ",
      h("a", { href: "#/personas", "data-key": "meanwhile" }, "Shape a persona"),
      " meanwhile.",
    ),
  );
}
