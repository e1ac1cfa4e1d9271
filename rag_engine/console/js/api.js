// Every request to the service: the key, errors as one plain line, and streamed replies.

import { confirm } from "./ui/dialogs.js";
import { h } from "./ui/dom.js";
import { failure, field } from "./ui/widgets.js";

const KEY = "rag-engine.key";
const UNREACHABLE = "The service cannot be reached. Check that it is still running.";
const CUT_OFF = "The connection was lost before the reply was complete.";

let keyPrompt = null;

/** A template tag that escapes each id, as in path`/personas/${user}`. */
export const path = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

/** Relative to the page, so that the console works under a proxy's prefix and the key goes to no other host. */
export const address = (route) => new URL(`./${route.replace(/^\//, "")}`, document.baseURI);

export async function api(route, options) {
  const response = await request(route, options);
  return response.headers.get("Content-Type")?.includes("json") ? response.json() : response.text();
}

/** Resolves to the file and the response's headers. An empty file is not offered. */
export async function download(route, query, filename) {
  const response = await request(route, { query });
  const file = await response.blob();
  const href = URL.createObjectURL(file);
  if (file.size) h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href));
  return { file, headers: response.headers };
}

/** Runs a turn. `onText` gets the reply so far, and the whole answer object is returned. */
export function streamTurn(body, { route = "/rag/query", onText, signal, headers }) {
  let text = "";
  const options = { body: { ...body, stream: true }, signal, headers };
  return streamed(route, options, (delta) => onText((text += delta.text)));
}

/** Resolves to the data of the `done` event. `onStep` gets that of each event before it. */
export async function streamed(route, options, onStep) {
  for await (const { name, data } of events(await request(route, options), options.signal)) {
    if (name === "done") return data;
    if (name === "error") throw Object.assign(new Error(data.detail), { code: data.code });
    onStep(data);
  }
  throw new Error(CUT_OFF);
}

async function request(route, options = {}) {
  const { body, query = {}, signal, method = body === undefined ? "GET" : "POST" } = options;
  const url = address(route);
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined) url.searchParams.set(name, value);
  }
  const raw = body instanceof Blob;
  const key = sessionStorage.getItem(KEY);
  const headers = {
    ...(body !== undefined && { "Content-Type": raw ? "application/octet-stream" : "application/json" }),
    ...(key && { Authorization: `Bearer ${key}` }),
    ...options.headers,
  };
  const response = await fetch(url, { method, headers, signal, body: raw ? body : JSON.stringify(body) }).catch(
    failAs(UNREACHABLE, signal),
  );
  if (response.ok) return response;
  if (response.status === 401 && (await (keyPrompt ??= askForKey(key)))) return request(route, options);
  const { detail, code } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The service answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, code });
}

const failAs = (message, signal) => (cause) => {
  throw signal?.aborted ? cause : new Error(message, { cause });
};

async function* events(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let part; !(part = await reader.read().catch(failAs(CUT_OFF, signal))).done;) {
    const records = (buffer + part.value).split("\n\n");
    buffer = records.pop();
    for (const record of records) {
      const lines = record.split("\n");
      const value = (prefix) => lines.find((line) => line.startsWith(prefix))?.slice(prefix.length);
      // A record with no data is a comment that keeps the connection alive.
      if (value("data:")) yield { name: value("event:")?.trim(), data: JSON.parse(value("data:")) };
    }
  }
}

async function askForKey(rejected) {
  const input = h("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
  const content = [
    h(
      "p",
      { class: "muted" },
      "Enter ",
      h("code", {}, "RAG_API_KEY"),
      ", or a key from ",
      h("code", {}, "rag-engine keys"),
      ". It is kept until this tab closes.",
    ),
    rejected && failure(new Error("That key was not accepted.")),
    field("API key", input),
  ];
  const given = await confirm({ title: "This service needs a key", content, action: "Unlock" });
  if (given) sessionStorage.setItem(KEY, input.value.trim());
  keyPrompt = null;
  if (given) dispatchEvent(new Event("keychange"));
  return given;
}
