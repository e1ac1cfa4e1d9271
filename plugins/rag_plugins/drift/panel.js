const REASONS = {
  always_active: "Capsule in the prompt",
  inactive: "No capsule",
  drift: "Intensified: a reply drifted",
  pull: "Intensified: pulled at",
  instability: "Intensified: slow change",
};
const VIOLATIONS = {
  other_persona: "Claims to be another persona",
  renamed: "Takes another name",
  borrowed_phrase: "Uses another persona's phrase",
  breaks_character: "Breaks character",
};
const LISTS = {
  identity_markers: "Identity markers",
  forbidden_markers: "Forbidden markers",
  signature_phrases: "Signature phrases",
  voice_samples: "Voice samples",
};

function reply({ h, meter, debug }, history) {
  const notes = debug?.plugins?.drift;
  const scores = notes ? notes.drift_analysis : history.scores.at(-1);
  const { reason, intensified } = notes ?? scores ?? {};
  if (!reason) return [];
  const faults = [
    ...(scores?.boundary_violations ?? []).map(({ kind, text }) => `${VIOLATIONS[kind]}: “${text}”`),
    ...(scores?.forbidden_present ?? []).map((marker) => `Forbidden marker: “${marker}”`),
  ];
  return [
    h(
      "div",
      { class: "spread" },
      h("h3", {}, notes ? "This reply" : "Latest reply"),
      h("span", { class: `badge ${intensified ? "warn" : "good"}` }, REASONS[reason]),
    ),
    ...(scores
      ? [
          meter({ label: "Identity", value: scores.identity_score }),
          meter({ label: "Tone", value: scores.tone_score }),
          meter({ label: "Drift", value: scores.drift_score, mark: history.threshold }),
        ]
      : [h("p", { class: "muted small" }, "Not scored: the persona was free to step out of its role.")]),
    ...faults.map((fault) => h("p", { class: "notice bad" }, fault)),
  ];
}

function trend({ h, meter, plot, empty }, history) {
  if (!history.scores.length) return [empty("No replies yet", "Each reply is scored against the persona's identity.")];
  return [
    h("h3", {}, "Across threads"),
    plot({
      title: "Drift by reply",
      min: 0,
      max: 1,
      series: [{ name: "drift", values: history.scores.map((scores) => scores.drift_score) }],
      guides: [{ value: history.threshold, label: "threshold" }],
    }),
    history.fingerprint.recent
      ? meter({ label: "Instability", value: history.instability, mark: history.instability_threshold })
      : h("p", { class: "muted small" }, "Instability needs more replies to compare."),
  ];
}

function editor({ h, api, notify, refresh }, query, { capsule, settings }) {
  const field = (label, input) => h("label", { class: "field" }, h("span", {}, label), input);
  const text = h("textarea", { rows: 3, placeholder: capsule }, settings.capsule);
  const always = h("input", { type: "checkbox", checked: settings.always_active });
  const lists = Object.keys(LISTS).map((name) => [name, h("textarea", { rows: 2 }, settings[name].join("\n"))]);
  const save = async () => {
    const lines = lists.map(([name, input]) => [name, input.value.split("\n").filter((line) => line.trim())]);
    const body = { ...settings, ...Object.fromEntries(lines), capsule: text.value, always_active: always.checked };
    await api("/plugins/drift/identity", { method: "PUT", query, body });
    notify("Identity saved");
    await refresh();
  };
  return h(
    "details",
    {},
    h("summary", {}, "Edit the identity"),
    h(
      "div",
      { class: "stack" },
      field("Capsule", text),
      h("label", { class: "row" }, always, "In every prompt"),
      lists.map(([name, input]) => field(`${LISTS[name]}, one to a line`, input)),
      h("div", { class: "row" }, h("button", { class: "button small primary", onclick: save }, "Save")),
    ),
  );
}

export default async function render(element, context) {
  const { h, api, table, user, persona } = context;
  const query = { user_id: user, persona_id: persona };
  const [identity, history, { personas }] = await Promise.all([
    api("/plugins/drift/identity", { query }),
    api("/plugins/drift/history", { query }),
    api("/plugins/drift/activations", { query: { user_id: user } }),
  ]);
  const counts = Object.entries(personas)
    .filter(([id, { turns }]) => turns || id === persona)
    .map(([id, { turns, activations, intensified }]) => [id, turns, activations, intensified]);
  element.append(
    ...reply(context, history),
    ...trend(context, history),
    h("h3", {}, "Activations"),
    table(["Persona", "Turns", "Capsule", "Intensified"], counts),
    h("h3", {}, "Capsule"),
    h("p", { class: "quote" }, context.debug?.plugins?.drift?.capsule ?? identity.capsule),
  );
  if (context.status.key.scope === "admin") element.append(editor(context, query, identity));
}
