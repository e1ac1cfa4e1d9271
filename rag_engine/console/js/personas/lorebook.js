// A card's lorebook. Whatever has no control here stays as it is.

import { confirmDeletion } from "../ui/dialogs.js";
import { h, refill } from "../ui/dom.js";
import { shorten } from "../ui/format.js";
import { button, checkbox, field, hint, textInput } from "../ui/widgets.js";

const TITLE_CHARS = 60;
const NEW_ENTRY = { keys: [], content: "", extensions: {}, enabled: true, insertion_order: 100, use_regex: false };
const SWITCHES = { constant: "Always", case_sensitive: "Match case", use_regex: "Keys are patterns" };

/** A comma inside braces belongs to a pattern, as in a{1,3}. */
export function commaList(items, onChange) {
  const split = (text) => text.split(/,(?![^{]*\})/).map((item) => item.trim());
  return textInput([items ?? []].flat().join(", "), (text) => onChange(split(text).filter(Boolean)));
}

const number = (value, onChange, attributes) =>
  textInput(value, (text) => onChange(text === "" ? undefined : Number(text)), { type: "number", ...attributes });

export function lorebookFields(book, onChange) {
  const list = h("div", { class: "stack" });
  let entries = Object.values(book?.entries ?? []);

  function change(changes) {
    book = { extensions: {}, entries, ...book, ...changes };
    onChange(book);
  }

  function setEntries(next) {
    entries = next;
    change({ entries });
  }

  const titleOf = ({ name, comment, keys, content }) =>
    shorten(`${name || comment || [keys ?? []].flat().join(", ") || content || "New entry"}`, TITLE_CHARS);

  async function remove(index) {
    const { content } = entries[index];
    if (
      content &&
      !(await confirmDeletion(`Remove “${titleOf(entries[index])}”?`, shorten(`${content}`, 300), "Remove"))
    )
      return;
    setEntries(entries.toSpliced(index, 1));
    draw();
  }

  function add() {
    setEntries([...entries, NEW_ENTRY]);
    draw();
    list.querySelector("details:last-of-type summary").click();
  }

  function controls(index, title) {
    const entry = entries[index];
    function edit(changes) {
      setEntries(entries.with(index, { ...entries[index], ...changes }));
      title.textContent = titleOf(entries[index]);
    }
    const set = (key) => (value) => edit({ [key]: value });
    const setSecondary = (keys) => edit({ secondary_keys: keys, selective: keys.length > 0 });
    const setLeading = (leads) => edit({ position: leads ? "before_char" : "after_char" });
    return h(
      "div",
      { class: "stack" },
      h(
        "div",
        { class: "two-up" },
        field("Keys", commaList(entry.keys, set("keys")), "Parted by commas."),
        field("Only with one of", commaList(entry.selective ? entry.secondary_keys : [], setSecondary)),
      ),
      field("Content", textInput(entry.content, set("content"), { rows: 3 })),
      h(
        "div",
        { class: "two-up always" },
        field(
          "Order",
          number(entry.insertion_order, (order) => edit({ insertion_order: order ?? 0 }), { step: "any" }),
        ),
        field("Priority", number(entry.priority, set("priority"), { step: "any" })),
      ),
      h(
        "div",
        { class: "row switches" },
        checkbox("Enabled", entry.enabled ?? true, set("enabled")),
        Object.entries(SWITCHES).map(([key, name]) => checkbox(name, entry[key], set(key))),
        checkbox("Before the description", entry.position === "before_char", setLeading),
      ),
      button("Remove entry", () => remove(index), { kind: "small danger" }),
    );
  }

  // A book may have thousands of entries, so an entry's controls are made when it is opened.
  function fold(entry, index) {
    const title = h("span", { class: "clipped", dir: "auto" }, titleOf(entry));
    const ontoggle = ({ target }) => target.children.length === 1 && target.append(controls(index, title));
    return h("details", { ontoggle }, h("summary", {}, title));
  }

  const draw = () =>
    refill(
      list,
      entries.length ? h("div", { class: "folds" }, entries.map(fold)) : hint("No entries yet."),
      button("Add an entry", add, { symbol: "plus" }),
    );
  const setting = (key, placeholder) =>
    number(book?.[key], (value) => change({ [key]: value }), { min: 0, placeholder });
  return [
    draw(),
    h(
      "div",
      { class: "two-up always" },
      field("Messages searched", setting("scan_depth", 4)),
      field("Token budget", setting("token_budget", "None")),
    ),
    checkbox("Entries call up other entries", book?.recursive_scanning, (on) => change({ recursive_scanning: on })),
  ];
}
