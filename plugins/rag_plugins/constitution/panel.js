const VIOLATION = 0.5;

const percent = (share) => `${Math.round(share * 100)}%`;
const titled = (name) => name[0].toUpperCase() + name.slice(1).replace("_", "-");

export default async function render(element, context) {
  const { api, debug, empty, h, persona, thread, user } = context;
  const read = (route) =>
    api(`/plugins/constitution/threads/${encodeURIComponent(thread)}/${route}`, {
      query: { user_id: user, persona_id: persona },
    });
  const history = thread ? await read("history") : [];
  if (!history.length) {
    element.append(empty("No marks yet", "Each reply is scored against seven principles, and the record is kept here."));
    return;
  }

  const replayed = h("div", { class: "stack" });
  const picker = h(
    "select",
    { onchange: () => show() },
    history.map(({ turn, assessment }) => h("option", { value: turn }, `Turn ${turn}${assessment.success ? "" : ", failed"}`)),
  );
  const show = async () => {
    const replay = await read(`replay/${picker.value}`);
    // A slow answer must not replace that of a later choice.
    if (String(replay.mark.turn) === picker.value) replayed.replaceChildren(state(context, replay));
  };
  picker.value = (history.find(({ id }) => id === debug?.trace_id) ?? history.at(-1)).turn;
  await show();
  element.append(h("label", { class: "field" }, h("span", {}, "Replay"), picker), replayed, ...trend(context, history));
}

function state({ h, meter, pairs }, { mark, evidence }) {
  const { scores, reasons, unmeasured, total, maximum, threshold, success } = mark.assessment;
  const principle = ([name, value]) => [
    meter({ label: titled(name), value, mark: VIOLATION, text: unmeasured.includes(name) ? "no signal" : undefined }),
    reasons[name] && h("p", { class: value <= VIOLATION ? "notice bad" : "muted small" }, reasons[name]),
  ];
  return h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "spread" },
      h("span", {}, h("span", { class: "stat" }, total.toFixed(1)), h("span", { class: "muted" }, ` of ${maximum}, needs ${threshold}`)),
      h("span", { class: `badge ${success ? "good" : "bad"}` }, success ? "Success" : "Failure"),
    ),
    !success && total >= threshold && h("p", { class: "muted small" }, "One principle at 0.5 or below fails the turn."),
    Object.entries(scores).flatMap(principle),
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
  const { maximum, threshold } = history.at(-1).assessment;
  return [
    h("h3", {}, "Trend"),
    plot({
      title: "Weighted total by turn",
      labels,
      min: Math.floor(history.reduce((least, { assessment }) => Math.min(least, assessment.total), threshold - 1)),
      max: Math.ceil(maximum),
      guides: [{ value: threshold, label: "threshold" }],
      series: [series("total", ({ assessment }) => assessment.total)],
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
