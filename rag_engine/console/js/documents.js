// The corpus: the files of one collection, and their upload.

import { api, path, streamed } from "./api.js";
import { go } from "./router.js";
import { fill, h, refill } from "./ui/dom.js";
import { count } from "./ui/format.js";
import { askLine, confirmDeletion } from "./ui/dialogs.js";
import { button, card, empty, field, hint, iconButton, notice, notify, table } from "./ui/widgets.js";

const FORMATS = ".pdf,.docx,.html,.htm,.xhtml,.csv,.tsv,.txt,.text,.md,.markdown,.mdx,.rst,.jsonl,.ndjson";
const MAX_MEGABYTES = 50;

export async function documentsView(id) {
  const { collections } = await api("/corpus");
  const collection = id ?? collections[0] ?? "docs";
  const route = path`/corpus/${collection}/files`;
  const [held, uploads] = [h("div"), h("div", { class: "stack tight", "aria-live": "polite" })];
  let files = [];
  let queue = Promise.resolve();

  async function list() {
    ({ files } = await api(route));
    const row = (file) => [
      h("span", { dir: "auto", title: file.path }, file.name, file.path && !file.sha256 && " (incomplete)"),
      file.path ? "ingest" : file.sha256 ? "upload" : "–",
      file.passages,
      iconButton("remove", `Remove ${file.name}`, () => remove(file), { kind: "small", style: { margin: "-5px 0" } }),
    ];
    const none = empty("No files yet", "Upload some, or run ", h("code", {}, "rag-engine ingest FOLDER"), ".");
    refill(held, files.length ? table(["File", "From", "Passages", ""], files.map(row)) : none);
  }

  async function remove(file) {
    if (
      !(await confirmDeletion(
        `Remove ${file.name}?`,
        `Its ${count(file.passages, "passage")} will be deleted for good.`,
      ))
    )
      return;
    await api(`${route}/${encodeURIComponent(file.id)}`, { method: "DELETE" });
    await list();
    notify("Removed");
  }

  async function upload(file, line, bar) {
    const name = h("strong", { dir: "auto" }, file.name);
    try {
      // The service refuses it before it is all sent, which a browser reports as a lost connection.
      if (file.size > MAX_MEGABYTES * 2 ** 20) throw new Error(`too large: over ${MAX_MEGABYTES} MB`);
      const advance = ({ done, total }) => Object.assign(bar, { max: total, value: done });
      const last = await streamed(route, { body: file, query: { name: file.name, stream: true } }, advance);
      const counts = ` is in: ${last.added} passages added, ${last.unchanged} unchanged, ${last.removed} removed`;
      const warnings = last.warnings.map((warning) => h("p", {}, warning));
      fill(line, notice(warnings.length ? "warn" : "good", name, counts, warnings));
    } catch (error) {
      const cause = error.message.startsWith(file.name) ? error.message.slice(file.name.length) : `: ${error.message}`;
      fill(line, notice("bad", "Skipped ", name, cause));
    }
    await list().catch((error) => notify(error.message, "bad"));
  }

  async function enqueue(chosen) {
    const replaced = chosen.map((file) => file.name).filter((name) => files.some((file) => file.name === name));
    const consequence = "The passages of the version that is here now are deleted, and the new one's take their place.";
    if (replaced.length && !(await confirmDeletion(`Replace ${replaced.join(", ")}?`, consequence, "Replace"))) return;
    for (const file of chosen) {
      const bar = h("progress", { "aria-label": `Progress of ${file.name}` });
      const line = h("div", {}, notice("", h("div", { class: "spread" }, h("span", {}, file.name), bar)));
      uploads.append(line);
      queue = queue.then(() => upload(file, line, bar));
    }
  }

  async function create() {
    const name = await askLine({ title: "New collection", name: "Name", action: "Open" });
    if (name) await api(path`/corpus/${name}/files`).then(() => go("documents", name));
  }

  const onchange = () => {
    enqueue([...picker.files]);
    picker.value = "";
  };
  const picker = h("input", { type: "file", multiple: true, accept: FORMATS, hidden: true, onchange });
  const option = (name) => h("option", { selected: name === collection }, name);
  const names = [...new Set([...collections, collection])];
  const select = h("select", { onchange: () => go("documents", select.value) }, names.map(option));
  const ondrop = (event) => {
    event.preventDefault();
    enqueue([...event.dataTransfer.files]);
  };
  await list();
  return h(
    "div",
    { class: "scroll", ondrop, ondragover: (event) => event.preventDefault() },
    h(
      "div",
      { class: "page stack loose" },
      h(
        "header",
        { class: "page-head" },
        h("div", { class: "grow" }, h("h1", {}, "Documents"), hint("What personas can quote, for every user.")),
        h(
          "div",
          { class: "row actions" },
          button("New collection", create, { symbol: "plus" }),
          button("Upload", () => picker.click(), { kind: "primary", symbol: "upload" }),
          picker,
        ),
      ),
      uploads,
      card(
        "Files",
        `PDF, Word, HTML, CSV, Markdown, text or JSON Lines, up to ${MAX_MEGABYTES} MB each. You can drop them here.`,
        field("Collection", select),
        held,
      ),
    ),
  );
}
