// What every screen shares: who the user is, the service's status, and the user's personas.

import { api, path } from "./api.js";

const USER = "rag-engine.user";
const DEFAULT_USER = "anon";
const POLL_MS = 1000;

/** Fires "status" when the model's state may have changed. */
export const session = Object.assign(new EventTarget(), {
  user: localStorage.getItem(USER) ?? DEFAULT_USER,
  status: null,
  /** Each is {definition, state, effective}. */
  personas: [],
});

let poll;

export async function loadStatus() {
  try {
    session.status = await api("/status");
    session.user = session.status.key.user ?? session.user;
    session.dispatchEvent(new Event("status"));
  } finally {
    clearTimeout(poll);
    if (session.status && session.status.model.state !== "ready") poll = setTimeout(refreshStatus, POLL_MS);
  }
}

// The user's next request will report a service that has gone away.
const refreshStatus = () => loadStatus().catch(console.warn);

/** Whether the key may change personas and read reports. */
export const isAdmin = () => session.status?.key.scope === "admin";

export async function loadPersonas() {
  session.personas = (await api(path`/personas/${session.user}`)).personas;
}

export const loadThreads = () => api(path`/threads/list/${session.user}`);

export const findPersona = (id) => session.personas.find((persona) => persona.definition.persona_id === id);

export const nameOf = (id) => findPersona(id)?.definition.name || id;

export const personaPath = (id) => path`/personas/${session.user}/${id}`;

export function switchUser(user) {
  localStorage.setItem(USER, user);
  history.replaceState(null, "", "#/chat");
  location.reload();
}
