// Saving or discarding a persona's draft, and the choice to make when another tab has saved first.

import { go } from "../router.js";
import { findPersona, loadPersonas } from "../session.js";
import { confirmDeletion } from "../ui/dialogs.js";
import { fill, h } from "../ui/dom.js";
import { label } from "../ui/format.js";
import { button, failure, notice, notify } from "../ui/widgets.js";

const listed = (keys) => keys.map((key) => label(key).toLowerCase()).join(", ");

/** `onSaved` is told whether the persona has other people's changes in it too. */
export function saveBar(draft, onSaved) {
  const problem = h("div");
  const submit = button("Save", null, { kind: "primary", type: "submit", form: "definition" });
  const actions = h("div", { class: "spread" }, h("span", { class: "grow" }, "Unsaved changes"));
  actions.append(button("Discard", discard), submit);
  const element = h("div", { class: "save-bar stack tight" }, problem, actions);
  const update = () => (element.hidden = !draft.edited);
  let saving = false;

  async function discard() {
    const consequence = `Your edits to its ${listed(Object.keys(draft.changes))} are lost.`;
    if (!(await confirmDeletion("Discard your changes?", consequence, "Discard"))) return;
    draft.discard();
    go("personas", draft.id);
  }

  async function save(seen) {
    if (saving) return;
    saving = true;
    try {
      await draft.save(seen);
      fill(problem);
      await onSaved(seen !== undefined);
      notify("Saved");
    } catch (error) {
      fill(problem, error.status === 409 ? await conflict() : failure(error));
    } finally {
      saving = false;
    }
    update();
  }

  async function conflict() {
    await loadPersonas();
    const now = findPersona(draft.id)?.definition ?? null;
    const what = now && listed(draft.overtaken);
    const cause = now?.updated_at ? `changed elsewhere${what && ` (${what})`}` : "deleted elsewhere";
    const choice = now?.updated_at ? `Save my ${listed(Object.keys(draft.changes))} anyway` : "Save it again";
    return notice(
      "bad",
      h(
        "div",
        { class: "stack tight" },
        h("p", {}, h("strong", {}, "Not saved. "), `This persona was ${cause}. What you typed is kept.`),
        button(choice, () => save(now), { kind: "small" }),
      ),
    );
  }

  update();
  return { element, update, save: () => save() };
}
