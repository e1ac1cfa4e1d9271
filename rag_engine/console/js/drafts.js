// What is typed and not yet sent or saved. It is kept for this tab and user, through reloads.

import { session } from "./session.js";

/** Drafts that the browser had no room for. */
const overflow = new Map();

const keyOf = (name) => `rag-engine.typed.${session.user}.${name}`;

// A reload keeps a persona's edits, but the browser cannot tell that from closing the tab.
addEventListener("beforeunload", (event) => {
  const unsaved = Object.keys(sessionStorage).some((key) => key.startsWith(keyOf("persona.")));
  if (unsaved || overflow.size) event.preventDefault();
});

export function readDraft(name) {
  return JSON.parse(overflow.get(keyOf(name)) ?? sessionStorage.getItem(keyOf(name)));
}

/** Null or an empty text removes it. */
export function writeDraft(name, value) {
  const key = keyOf(name);
  overflow.delete(key);
  sessionStorage.removeItem(key);
  try {
    if (value) sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    overflow.set(key, JSON.stringify(value));
  }
}
