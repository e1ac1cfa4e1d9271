// The personas screen: the list, and the one that is open. On a phone, one shows at a time.

import { avatar } from "../badges.js";
import { missing } from "../missing.js";
import { go, link } from "../router.js";
import { findPersona, isAdmin, loadPersonas, nameOf, session } from "../session.js";
import { fill, h, refill } from "../ui/dom.js";
import { button, failure } from "../ui/widgets.js";
import { create, importCard } from "./actions.js";
import { PersonaDraft } from "./draft.js";
import { editor } from "./editor.js";

function deleted(id) {
  const draft = new PersonaDraft(id);
  const restore = () => draft.save(null).then(() => go("personas", id));
  return missing(
    "There is no such persona",
    `It was deleted, or is another user's.${draft.edited ? " Your unsaved edits to it are kept in this tab." : ""}`,
    "personas",
    draft.edited && button("Save it again", restore),
  );
}

export function personasView(id, signal) {
  if (id && !findPersona(id)) return deleted(id);
  const openId = (findPersona(id) ?? session.personas[0]).definition.persona_id;
  const list = h("ul", { class: "items" });
  const problem = h("div");
  const chooser = h("input", {
    type: "file",
    accept: ".json,.png,.charx",
    hidden: true,
    onchange: () => upload(chooser.files[0]),
  });

  async function upload(file) {
    if (!file || !isAdmin()) return;
    try {
      await importCard(file);
    } catch (error) {
      fill(problem, failure(new Error(`Cannot import ${file.name}: ${error.message}.`)));
    }
    chooser.value = "";
  }

  function ondrop(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    upload(event.dataTransfer.files[0]);
  }

  function item({ definition: { persona_id: each, description } }) {
    const text = [h("span", { class: "clipped" }, nameOf(each)), h("small", { class: "clipped" }, description || each)];
    const attributes = {
      href: link("personas", each),
      class: "with-avatar",
      "aria-current": each === openId && "true",
    };
    return h("li", {}, h("a", attributes, avatar(each), text));
  }

  const checkExists = () => loadPersonas().then(() => findPersona(openId) || go("personas", openId), console.warn);
  addEventListener("focus", checkExists, { signal });

  const drawList = () => refill(list, session.personas.map(item));
  drawList();
  return h(
    "div",
    {
      class: "personas",
      "data-pane": findPersona(id) ? "editor" : "list",
      ondragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
      ondrop,
    },
    h(
      "nav",
      { class: "sidebar", "aria-label": "Personas" },
      isAdmin() &&
        h(
          "header",
          { class: "row" },
          button("New", create, { symbol: "plus", kind: "grow", "aria-label": "New persona" }),
          button("Import card", () => chooser.click(), { symbol: "upload", kind: "grow" }),
          chooser,
        ),
      h("div", { class: "scroll" }, problem, list),
    ),
    editor(openId, () => loadPersonas().then(drawList), signal),
  );
}
