// What can be done to a persona as a whole.

import { api, download, path } from "../api.js";
import { go } from "../router.js";
import { findPersona, loadPersonas, loadThreads, nameOf, personaPath, session } from "../session.js";
import { askLine, confirm, confirmDeletion } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { field, hint, notify } from "../ui/widgets.js";

const ID_CHARS = 48;

export const create = () => add({ title: "New persona", action: "Create" }, {});

export const duplicate = (id, fields) =>
  add({ title: `Duplicate ${nameOf(id)}`, value: `${nameOf(id)} copy`, action: "Duplicate" }, fields);

async function add(question, fields) {
  const name = await askLine({ ...question, name: "Name" });
  if (!name) return;
  // Another tab may have taken an id since this screen was drawn.
  await loadPersonas();
  const id = freeId(name);
  await api(personaPath(id), { method: "PUT", body: { ...fields, name, if_match_updated_at: null } });
  go("personas", id);
}

function freeId(name) {
  const words = name
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/[a-z0-9]+/g);
  const slug = words?.join("-").slice(0, ID_CHARS) ?? "persona";
  let id = slug;
  for (let number = 2; findPersona(id); number += 1) id = `${slug}-${number}`;
  return id;
}

export async function importCard(file) {
  const { definition } = await api(path`/personas/${session.user}/import`, { body: file });
  notify(`Imported ${definition.name || file.name}`);
  go("personas", definition.persona_id);
}

export async function exportCard(id) {
  const format = h("select", {}, h("option", { value: "png" }, "PNG"), h("option", { value: "json" }, "JSON"));
  const content = [
    hint("A character card with the saved definition and its sliders. What it has learned stays here."),
    field("Format", format),
  ];
  if (!(await confirm({ title: `Export ${nameOf(id)}`, content, action: "Download" }))) return;
  await download(`${personaPath(id)}/export`, { format: format.value }, `${id}.${format.value}`);
}

/** Resolves to whether it was deleted. */
export async function remove(id) {
  const threads = (await loadThreads()).filter((thread) => thread.persona_id === id);
  const consequence =
    `Every chat with it (${count(threads.length, "thread")} in the list), its memory, its definition ` +
    "and all it has learned are deleted for good. " +
    "A preset, or a persona from a file, returns to how it began.";
  if (!(await confirmDeletion(`Delete ${nameOf(id)}?`, consequence))) return false;
  const { counts } = await api(personaPath(id), { method: "DELETE" });
  notify(`Deleted ${nameOf(id)}, with ${count(counts.threads, "thread")} and ${count(counts.messages, "message")}`);
  go("personas");
  return true;
}
