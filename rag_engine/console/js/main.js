// Starts the console, and shows the screen that the address names.

import { chatView } from "./chat/view.js";
import { compareView } from "./compare.js";
import { documentsView } from "./documents.js";
import { missing } from "./missing.js";
import { personasView } from "./personas/view.js";
import { reportsView } from "./reports/view.js";
import { current, link } from "./router.js";
import { isAdmin, loadPersonas, loadStatus, session } from "./session.js";
import { applyTheme, drawTools } from "./tools.js";
import { fill, h, refill } from "./ui/dom.js";
import { capital } from "./ui/format.js";
import { icon } from "./ui/icons.js";
import { button, empty, notify } from "./ui/widgets.js";

/** A view takes the address's id, a signal that aborts when the user leaves, and the query. It resolves to an element. */
const VIEWS = {
  chat: chatView,
  personas: personasView,
  documents: documentsView,
  compare: compareView,
  reports: reportsView,
};

const main = document.getElementById("view");
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const view = await load(signal).catch(problem);
  if (signal.aborted) return;
  const fromInside = main.contains(document.activeElement);
  fill(main, view);
  view.dispatchEvent(new Event("shown"));
  if (fromInside && !main.contains(document.activeElement)) main.focus();
}

async function load(signal) {
  const { section, id, query } = current();
  if (!session.status) await loadStatus();
  drawSections(section);
  if (!sections().includes(section)) {
    return Object.hasOwn(VIEWS, section)
      ? missing("This screen needs an admin key", "The key that you gave may only chat.", "chat")
      : missing("There is no such screen", "The address may be mistyped.", "chat");
  }
  await loadPersonas();
  return VIEWS[section](id, signal, query);
}

const sections = () => Object.keys(VIEWS).filter((name) => isAdmin() || !["documents", "reports"].includes(name));

function drawSections(open) {
  document.title = `${sections().includes(open) ? capital(open) : "Not found"} · rag-engine`;
  const tab = (name) =>
    h("a", { href: link(name), "aria-current": name === open && "page", "data-key": name }, icon(name), capital(name));
  refill(document.getElementById("sections"), sections().map(tab));
}

function problem(error) {
  const title = error.status === 401 ? "The console is locked" : "This screen could not be loaded";
  const retry = button(error.status === 401 ? "Enter the key" : "Try again", show, { kind: "primary" });
  return h("div", { class: "problem", role: "alert" }, empty(title, capital(error.message)), retry);
}

// An action that has no better place for its error lets it escape to here.
addEventListener("unhandledrejection", ({ reason }) => {
  if (reason.name !== "AbortError") notify(reason.message, "bad");
});
addEventListener("hashchange", show);
// A key that takes the place of a revoked one may have another scope, or another user.
addEventListener("keychange", async () => {
  const before = session.status?.key;
  if (!before) return;
  await loadStatus();
  if (JSON.stringify(before) !== JSON.stringify(session.status.key)) await show();
});
session.addEventListener("status", drawTools);
applyTheme();
show();
