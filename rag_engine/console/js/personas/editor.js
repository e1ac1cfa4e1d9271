// One persona: its definition as a form, and below it what it has learned.

import { api } from "../api.js";
import { avatar } from "../badges.js";
import { preferPersona } from "../chat/conversation.js";
import { go, link } from "../router.js";
import { findPersona, isAdmin, nameOf, personaPath } from "../session.js";
import { fill, h, refill } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { button, card, field, form, notify } from "../ui/widgets.js";
import { SLIDERS } from "../words.js";
import { duplicate, exportCard, remove } from "./actions.js";
import { collectionsField } from "./collections.js";
import { learned, records } from "./learned.js";
import { ledger } from "./ledger.js";
import { preview } from "./preview.js";
import { slider } from "./slider.js";

/** Edits by persona id, kept while the user looks at other screens. */
const unsaved = new Map();
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

function saved(id) {
  const { name, description, role_overlay, sliders, collections } = findPersona(id).definition;
  return { name, description, role_overlay, sliders, collections };
}

export function editor(id, reload, signal) {
  const element = h("div", { class: "scroll editor" });
  const header = h("header", { class: "page-head" });
  const sliders = h("div", { class: "sliders" });
  const state = h("div", { class: "stack loose" });
  const samples = preview(signal);
  const draft = () => unsaved.get(id) ?? saved(id);
  const saveBar = h(
    "div",
    { class: "save-bar", hidden: !unsaved.has(id) },
    h("span", { class: "grow" }, "Unsaved changes"),
    button("Discard", discard),
    button("Save", null, { kind: "primary", type: "submit", form: "definition" }),
  );

  function edit(changes) {
    unsaved.set(id, { ...draft(), ...changes });
    if (JSON.stringify(draft()) === JSON.stringify(saved(id))) unsaved.delete(id);
    saveBar.hidden = !unsaved.has(id);
  }

  function move(key, value) {
    edit({ sliders: { ...draft().sliders, [key]: value } });
    samples.show(draft());
  }

  function discard() {
    unsaved.delete(id);
    go("personas", id);
  }

  async function save() {
    await api(personaPath(id), { method: "PUT", body: draft() });
    await refresh();
    edit({});
    samples.show(draft());
    notify("Saved");
  }

  async function refresh() {
    await reload();
    draw();
  }

  function chat() {
    preferPersona(id);
    go("chat");
  }

  function draw() {
    const persona = findPersona(id);
    fill(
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
          button("Duplicate", () => duplicate(id, draft())),
          button("Export", () => exportCard(id)),
          button("Delete", async () => (await remove(id)) && unsaved.delete(id), { kind: "danger" }),
        ],
        button("Chat", chat, { kind: "primary", symbol: "chat" }),
      ),
    );
    const offsets = persona.state.learned_offsets;
    refill(
      sliders,
      Object.keys(SLIDERS).map((key) => slider(key, draft().sliders[key], offsets, (value) => move(key, value))),
    );
    refill(state, h("div", { class: "two-up" }, ledger(persona, refresh), learned(persona, refresh)), records(persona));
  }

  const text = (tag, key, attributes, blank = "") => {
    const oninput = ({ target }) => edit({ [key]: target.value || blank });
    return Object.assign(h(tag, { ...attributes, dir: "auto", oninput }), { value: draft()[key] ?? "" });
  };
  const definition = form(
    { id: "definition", class: "stack loose" },
    save,
    h(
      "div",
      { class: "two-up" },
      card("Temperament", "Learning can move a slider only within its shaded band.", sliders),
      card("What it would decide", "Live, from these settings. No model is called.", samples.element),
    ),
    card(
      "Identity",
      null,
      h(
        "div",
        { class: "name-fields" },
        field("Name", text("input", "name", { maxlength: 200 })),
        field("Description", text("input", "description")),
      ),
      field(
        "Role overlay",
        text("textarea", "role_overlay", { rows: 5, placeholder: "Optional: a character sheet and a scenario" }, null),
        "With an overlay the conversation is fiction, and decisions are played in character.",
      ),
    ),
    card(
      "Documents",
      "It quotes only from these collections.",
      collectionsField(draft().collections, (collections) => edit({ collections })),
    ),
  );
  draw();
  samples.show(draft());
  for (const control of definition.querySelectorAll("input, textarea")) control.disabled = !isAdmin();
  const readOnly = !isAdmin() && h("p", { class: "notice info" }, "Changing a persona needs an admin key.");
  return fill(element, h("div", { class: "page stack loose" }, header, readOnly, definition, state, saveBar));
}
