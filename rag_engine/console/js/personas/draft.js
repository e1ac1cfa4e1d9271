// A persona's unsaved edits, with the version on which they were made.

import { api } from "../api.js";
import { readDraft, writeDraft } from "../drafts.js";
import { findPersona, personaPath } from "../session.js";

const FIELDS = ["name", "description", "instructions", "rules", "role_overlay", "sliders", "collections"];

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

const fieldsOf = (definition) => Object.fromEntries(FIELDS.map((key) => [key, definition[key]]));

export class PersonaDraft {
  /** The body of a PUT: only what was edited. */
  changes;
  #name;
  /** The definition that the form shows under the changes. */
  #base;

  constructor(id) {
    this.id = id;
    this.#name = `persona.${id}`;
    const stored = readDraft(this.#name);
    this.#base = stored?.base ?? findPersona(id)?.definition;
    this.changes = stored?.changes ?? {};
  }

  get edited() {
    return Object.keys(this.changes).length > 0;
  }

  get values() {
    return { ...fieldsOf(this.#base), ...this.changes };
  }

  /** Everything that a copy of it needs. */
  get whole() {
    return { ...this.#withCard, ...this.values, extensions: this.#base.extensions };
  }

  /** An edit of the card, even an empty one, gives {{char}} the persona's new name. */
  get #withCard() {
    return this.#base.role_overlay && this.#base.extensions.character_card ? { card: {} } : {};
  }

  /** The names of the fields that have been changed elsewhere since the edits began. */
  get overtaken() {
    const now = findPersona(this.id).definition;
    const card = (definition) => definition.extensions.character_card;
    const names = FIELDS.filter((key) => !same(now[key], this.#base[key]));
    return same(card(now), card(this.#base)) ? names : [...names.filter((key) => key !== "role_overlay"), "card"];
  }

  /** An undefined value takes an edit back. */
  edit(changes) {
    const all = Object.entries({ ...this.changes, ...changes }).filter(([key, value]) => !same(value, this.#base[key]));
    this.changes = Object.fromEntries(all);
    writeDraft(this.#name, this.edited && { base: this.#base, changes: this.changes });
  }

  discard() {
    this.changes = {};
    writeDraft(this.#name, null);
  }

  /** Rejects with status 409 if the persona is no longer as `seen`. What was typed meanwhile stays a draft. */
  async save(seen = this.#base) {
    const sent = this.changes;
    const wasDeleted = this.#base.updated_at && !seen?.updated_at;
    const edits = "name" in sent ? { ...this.#withCard, ...sent } : sent;
    const body = { ...(wasDeleted ? this.whole : edits), if_match_updated_at: seen?.updated_at ?? null };
    const { definition } = await api(personaPath(this.id), { method: "PUT", body });
    const since = Object.entries(this.changes).filter(([key, value]) => !same(value, sent[key]));
    this.#base = definition;
    this.discard();
    this.edit(Object.fromEntries(since));
  }
}
