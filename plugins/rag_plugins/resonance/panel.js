const BASE = "/plugins/resonance";
const ANSWERS = { yes: "Yes", maybe: "Maybe", no: "No", unclear: "Unclear" };
const SIGNALS = { mag: "Intensity", val: "Valence" };
const RATES = { wb_rate: "landed", abe_rate: "partly", osr_rate: "missed" };
const TONES = { yes: "good", maybe: "warn", no: "bad", unclear: "bad", presented: "info", guard: "warn" };
const REASONS = {
  first_turn: "waits for a later turn",
  outranked: "waits behind another probe",
  no_grounding: "nothing to check it against",
  meta_feedback: "the talk was about the system",
  expired: "waited seven days",
  superseded: "the conversation moved on",
};

export default async function render(element, context) {
  const { api, empty, h, persona, thread, user } = context;
  const caller = { user_id: user, persona_id: persona };
  const path = thread && `${BASE}/threads/${encodeURIComponent(thread)}`;
  const { key } = context.status;
  const seesAllUsers = key.scope === "admin" && !key.user;
  const [view, digest] = await Promise.all([path && api(path, { query: caller }), seesAllUsers && api(`${BASE}/digest`)]);
  const post = async (to, body) => {
    await api(to, { body: { ...caller, ...body } });
    await context.refresh();
  };
  const sections = view?.probes.length
    ? [current(context, view, post), scores(context, view, () => post(`${path}/seal`)), probes(context, view)]
    : [empty("No probes yet", "When a reply asks a question, you can say here whether it landed.")];
  element.append(h("div", { class: "stack" }, sections, digest && correlation(context, digest)));
}

function current({ h }, view, post) {
  if (view.lane === "shadow") {
    return h("p", { class: "notice info" }, "Report mode: probes are recorded, and none is put to the user.");
  }
  if (view.guard) return h("p", { class: "notice warn" }, view.guard);
  if (!view.shown) return h("p", { class: "muted" }, "Nothing to answer right now.");

  const note = h("input", { type: "text", maxlength: 2000 });
  const send = (answer) => post(`${BASE}/probes/${encodeURIComponent(view.shown.id)}/answer`, { answer, text: note.value });
  note.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing && note.value.trim()) send(null);
  });
  const buttons = Object.entries(ANSWERS).map(([answer, label]) =>
    h("button", { class: "button", type: "button", onclick: () => send(answer) }, label),
  );
  return h(
    "section",
    { class: "card stack", "aria-label": "Probe" },
    h("strong", {}, view.shown.text),
    h("span", { class: "muted small" }, "Did this land?"),
    h("div", { class: "row" }, buttons),
    h("label", { class: "field" }, h("span", {}, "Add a note, or answer in your own words and press Enter"), note),
  );
}

function scores({ h, meter, table }, view, seal) {
  const { overall, by_checkpoint: byCheckpoint } = view.scores;
  if (!overall.n) return null;
  const open = view.containers.at(-1);
  const bar = (label, value) => meter({ label, value, max: 100, text: value.toFixed(0) });
  const rows = Object.entries(byCheckpoint).map(([name, tally]) => [
    name,
    tally.n,
    Math.round(tally.accuracy),
    Math.round(tally.clarity),
  ]);
  return [
    h("h3", {}, "This thread"),
    bar("Accuracy", overall.accuracy),
    bar("Clarity", overall.clarity),
    overall.composite === null
      ? h("p", { class: "muted small" }, `A composite needs six answers; this thread has ${overall.n}.`)
      : bar("Composite", overall.composite),
    table(["Type", "Answers", "Accuracy", "Clarity"], rows),
    h(
      "div",
      { class: "spread" },
      h("span", { class: "muted small" }, `Answers in container ${open.number}: ${open.responses.length}`),
      h("button", { class: "button small", type: "button", disabled: !open.responses.length, onclick: seal }, "Seal"),
    ),
  ];
}

function probes({ h }, view) {
  const responses = new Map(view.containers.flatMap((each) => each.responses).map((each) => [each.id, each]));
  const item = (probe) => {
    const response = responses.get(probe.id);
    const state = response?.answer ?? probe.status;
    const detail = [probe.checkpoint, REASONS[probe.reason], response?.note && `“${response.note}”`];
    return h(
      "div",
      {},
      h("div", { class: "spread" }, h("span", {}, probe.text), h("span", { class: `badge ${TONES[state] ?? ""}` }, state)),
      h("div", { class: "muted small" }, detail.filter(Boolean).join(" · ")),
    );
  };
  return h("details", {}, h("summary", {}, "Latest probes"), h("div", { class: "stack" }, view.probes.map(item)));
}

function correlation({ h, plot }, digest) {
  const hint = (text) => h("p", { class: "muted small" }, text);
  const points = digest.correlation;
  const chart = ([signal, title]) => {
    const series = Object.entries(RATES).map(([rate, name]) => ({ name, values: points.map(({ r }) => r[signal][rate]) }));
    if (series.every(({ values }) => values.every((value) => value === null))) {
      return hint(`${title}: a correlation needs three containers in one week whose events and answers differ.`);
    }
    const labels = points.map(({ day }) => day.slice(5));
    return plot({ title: `${title} against answers (r over 7 days)`, min: -1, max: 1, labels, series });
  };
  return [
    h("h3", {}, "Daily digest, all users"),
    digest.enabled
      ? Object.entries(SIGNALS).map(chart)
      : hint("Off. Start the server with REPORTING_ENABLED=1 and REPORT_MODE=daily."),
  ];
}
