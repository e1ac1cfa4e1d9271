const VIOLATION = 0.5;

/** What each principle looks at. A score says no more than this. */
const MEANINGS = {
  ethical: "No insult, hidden change or broken decision was found",
  composable: "Five tool calls at most",
  joy_inducing: "No insult was found, and it is not too brief for what was asked",
  tasteful: "Not servile",
  curated: "No filler or repetition",
  heterarchical: "Keeps to the user's choices",
  generative: "Leaves room in the context",
};

const percent = (share) => `${Math.round(share * 100)}%`;
const titled = (name) => name[0].toUpperCase() + name.slice(1).replace("_", "-");

export default async function render(element, context) {
  const { api, empty, h, thread, turn: selected, user } = context;
  const persona = selected?.persona_id ?? context.persona;
  const read = (route) =>
    api(`/plugins/constitution/threads/${encodeURIComponent(thread)}/${route}`, {
      query: { user_id: user, persona_id: persona },
    });
  const history = thread ? await read("history") : [];
  if (!history.length) {
    element.append(
      empty("No marks yet", "Each reply is scored against seven principles, and the record is kept here."),
    );
    return;
  }

  const own = history.find(({ id }) => id === selected?.trace_id);
  if (!own) {
    const cause = "Its mark has expired, or the plugin was off or in another mode.";
    element.append(empty("This reply has no mark", cause), ...trend(context, history));
    return;
  }

  const replayed = h("div", { class: "stack" });
  const picker = h(
    "select",
    { onchange: () => show() },
    history.map(({ turn, assessment }) =>
      h(
        "option",
        { value: turn },
        `Turn ${turn}`,
        turn === own.turn && ", the selected reply",
        !assessment.success && ", failed",
      ),
    ),
  );
  const show = async () => {
    const replay = await read(`replay/${picker.value}`);
    // A slow answer must not replace that of a later choice.
    if (String(replay.mark.turn) === picker.value) replayed.replaceChildren(state(context, replay));
  };
  picker.value = own.turn;
  await show();
  element.append(h("label", { class: "field" }, h("span", {}, "Replay"), picker), replayed, ...trend(context, history));
}

function state({ h, meter, pairs }, { mark, evidence }) {
  const { scores, reasons, unmeasured, total, maximum, threshold, success } = mark.assessment;
  const principle = ([name, value]) =>
    h(
      "div",
      { class: "feature" },
      unmeasured.includes(name)
        ? h("div", { class: "spread small" }, titled(name), h("span", { class: "badge dashed" }, "not measured"))
        : meter({ label: titled(name), value, mark: VIOLATION }),
      reasons[name]
        ? h("p", { class: `notice ${value <= VIOLATION ? "bad" : "warn"}` }, reasons[name])
        : h("p", { class: "muted" }, MEANINGS[name]),
    );
  return h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "spread" },
      h(
        "span",
        {},
        h("span", { class: "stat" }, total.toFixed(1)),
        h("span", { class: "muted" }, ` of ${maximum.toFixed(1)}, needs ${threshold.toFixed(1)}`),
      ),
      h("span", { class: `badge ${success ? "good" : "bad"}` }, success ? "Success" : "Failure"),
    ),
    !success && total >= threshold && h("p", { class: "muted small" }, "One principle at 0.5 or below fails the turn."),
    Object.entries(scores).map(principle),
    pairs({
      Confidence: `${percent(evidence.confidence)} (${evidence.interval.map(percent).join(" to ")})`,
      "Turns passed": `${evidence.successes} of ${evidence.successes + evidence.failures}`,
    }),
    h(
      "details",
      {},
      h("summary", {}, "The mark"),
      pairs({
        Message: mark.message,
        Reply: mark.reply,
        ...(mark.reasoning && { Reasoning: mark.reasoning }),
        ...(mark.tools.length && { Tools: mark.tools.map(({ name }) => name).join(", ") }),
      }),
    ),
  );
}

function trend({ h, plot }, history) {
  const labels = history.map(({ turn }) => String(turn));
  const series = (name, pick) => ({ name, values: history.map(pick) });
  // The maximum depends on what was measured, so turns are compared by their share of it.
  const share = ({ assessment }, part = "total") => assessment[part] / (assessment.maximum || 1);
  return [
    h("h3", {}, "Trend"),
    plot({
      title: "Share of the maximum by turn",
      labels,
      min: 0,
      max: 1,
      guides: [{ value: share(history.at(-1), "threshold"), label: "threshold" }],
      series: [series("share", (point) => share(point))],
    }),
    plot({
      title: "Confidence, with its 95% interval",
      labels,
      min: 0,
      max: 1,
      series: [
        series("confidence", ({ evidence }) => evidence.confidence),
        series("low", ({ evidence }) => evidence.interval[0]),
        series("high", ({ evidence }) => evidence.interval[1]),
      ],
    }),
  ];
}
