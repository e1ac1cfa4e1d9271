// One persona: its definition as a form, and below it what it has learned.

import { api } from "../api.js";
import { avatar } from "../badges.js";
import { preferPersona } from "../chat/conversation.js";
import { go, link } from "../router.js";
import { findPersona, isAdmin, nameOf, personaPath } from "../session.js";
import { fill, h, refill } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { button, card, field, form, textInput } from "../ui/widgets.js";
import { SLIDERS } from "../words.js";
import { duplicate, exportCard, remove } from "./actions.js";
import { cardFields } from "./card-fields.js";
import { collectionsField } from "./collections.js";
import { PersonaDraft } from "./draft.js";
import { learned, records } from "./learned.js";
import { ledger } from "./ledger.js";
import { preview } from "./preview.js";
import { rulesField } from "./rules.js";
import { saveBar } from "./save-bar.js";
import { slider } from "./slider.js";

export function editor(id, reload, signal) {
  const element = h("div", { class: "scroll editor" });
  const header = h("header", { class: "page-head" });
  const sliders = h("div", { class: "sliders" });
  const state = h("div", { class: "stack loose" });
  const samples = preview(signal);
  const draft = new PersonaDraft(id);
  const bar = saveBar(draft, saved);
  let sheet = null;
  const identity = h("div", { class: "stack loose" });

  function edit(changes) {
    draft.edit(changes);
    bar.update();
  }

  function move(key, value) {
    edit({ sliders: { ...draft.values.sliders, [key]: value } });
    samples.show(draft.values);
  }

  async function saved(merged) {
    await refresh();
    if (merged) drawIdentity();
    else if (!draft.changes.card) sheet?.saved();
    samples.show(draft.values);
  }

  async function refresh() {
    await reload();
    draw();
  }

  async function draftLimits(rules) {
    const body = { role_overlay: draft.values.role_overlay, card: draft.changes.card, rules };
    return (await api(`${personaPath(id)}/draft-limits`, { method: "POST", body })).rules;
  }

  function chat() {
    preferPersona(id);
    go("chat");
  }

  function draw() {
    const persona = findPersona(id);
    refill(
      header,
      h(
        "a",
        { class: "button quiet square narrow-only", href: link("personas"), "aria-label": "All personas" },
        icon("back"),
      ),
      avatar(id),
      h(
        "div",
        { class: "grow" },
        h("h1", { class: "clipped" }, nameOf(id)),
        h("p", { class: "mono muted clipped" }, id),
      ),
      h(
        "div",
        { class: "row actions" },
        isAdmin() && [
          button("Duplicate", () => duplicate(id, draft.whole)),
          button("Export", () => exportCard(id)),
          button("Delete", async () => (await remove(id)) && draft.discard(), { kind: "danger" }),
        ],
        button("Chat", chat, { kind: "primary", symbol: "chat" }),
      ),
    );
    const offsets = persona.state.learned_offsets;
    refill(
      sliders,
      Object.keys(SLIDERS).map((key) => slider(key, draft.values.sliders[key], offsets, (value) => move(key, value))),
    );
    refill(state, h("div", { class: "two-up" }, ledger(persona, refresh), learned(persona, refresh)), records(persona));
  }

  function drawIdentity() {
    const { definition } = findPersona(id);
    const text = (key, attributes, blank = "") =>
      textInput(draft.values[key], (value) => edit({ [key]: value || blank }), { ...attributes, "data-key": key });
    const playsCard = isAdmin() && definition.role_overlay && definition.extensions.character_card;
    const overlay = text("role_overlay", { rows: 5, placeholder: "Optional: a character sheet and a scenario" }, null);
    sheet = playsCard ? cardFields(definition, draft.changes.card, (card) => edit({ card })) : null;
    refill(
      identity,
      card(
        "Identity",
        null,
        h(
          "div",
          { class: "name-fields" },
          field("Name", text("name", { maxlength: 200 })),
          field("Description", text("description")),
        ),
        field("Instructions", text("instructions", { rows: 3 }), "Its system prompt."),
        !playsCard &&
          field(
            "Role overlay",
            overlay,
            "With an overlay the conversation is fiction, and decisions are played in character.",
          ),
      ),
      sheet?.element,
      card(
        "Rules",
        "No pressure changes them. For a character they are its limits, which a story can earn its way past.",
        rulesField(draft.values.rules, (rules) => edit({ rules }), draftLimits),
      ),
      card(
        "Documents",
        "It quotes only from these collections.",
        collectionsField(draft.values.collections, (collections) => edit({ collections })),
      ),
    );
  }

  const definition = form(
    { id: "definition", class: "stack loose" },
    bar.save,
    h(
      "div",
      { class: "two-up" },
      card("Temperament", "Learning can move a slider only within its shaded band.", sliders),
      card("What it would decide", "Live, from these settings. No model is called.", samples.element),
    ),
    identity,
  );
  draw();
  drawIdentity();
  samples.show(draft.values);
  for (const control of definition.querySelectorAll("input, textarea")) control.disabled = !isAdmin();
  const readOnly = !isAdmin() && h("p", { class: "notice info" }, "Changing a persona needs an admin key.");
  const shared =
    findPersona(id).definition.shared &&
    h("p", { class: "notice info" }, "This persona comes from a file. What you save here holds for this user alone.");
  return fill(
    element,
    h("div", { class: "page stack loose" }, header, readOnly || shared, definition, state, bar.element),
  );
}
