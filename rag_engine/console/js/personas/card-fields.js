// A character card's fields, each as its author wrote it.

import { api } from "../api.js";
import { personaPath } from "../session.js";
import { confirmDeletion } from "../ui/dialogs.js";
import { fill, h, refill } from "../ui/dom.js";
import { button, card, disclosure, failure, field, iconButton, textInput } from "../ui/widgets.js";
import { commaList, lorebookFields } from "./lorebook.js";

const SHEET = [
  ["description", "Character description", 6],
  ["personality", "Personality", 2],
  ["scenario", "Scenario", 2],
  ["mes_example", "Example dialogue", 3],
];
const PROMPTS = [
  ["system_prompt", "System prompt", 3, "Comes before the description."],
  ["post_history_instructions", "After the history", 2, "Goes with every message."],
];
const CREDITS = [
  ["creator", "Creator"],
  ["character_version", "Version"],
  ["creator_notes", "Creator's notes", 3, "For readers. The model never sees them."],
];

/** `edit` is the unsaved {data, user_name}, if there is one. `onChange` gets the next, or undefined for none. */
export function cardFields({ persona_id: id, extensions }, edit, onChange) {
  const element = h("div", { class: "stack loose" }, h("progress", { "aria-label": "Reading the card" }));
  let savedUserName = extensions.character_card?.user_name ?? "";
  let { data: changed = {}, user_name: userName = savedUserName } = edit ?? {};
  let saved;

  const value = (key) => (key in changed ? changed[key] : saved[key]);

  function report() {
    const edited = Object.keys(changed).length > 0 || userName !== savedUserName;
    onChange(edited ? { data: changed, user_name: userName } : undefined);
  }

  function set(key, next) {
    changed = { ...changed, [key]: next };
    if (JSON.stringify(next) === JSON.stringify(saved[key] ?? "")) delete changed[key];
    report();
  }

  function rename(name) {
    userName = name;
    report();
  }

  const text = ([key, name, rows, note]) =>
    field(
      name,
      textInput(value(key), (next) => set(key, next), { rows }),
      note,
    );

  function alternates() {
    const list = h("div", { class: "stack" });
    const all = () => [value("alternate_greetings") ?? []].flat();

    function change(greetings) {
      set("alternate_greetings", greetings);
      draw();
    }

    async function remove(index) {
      if (!all()[index] || (await confirmDeletion("Remove this greeting?", all()[index], "Remove")))
        change(all().toSpliced(index, 1));
    }

    const row = (greeting, index) =>
      h(
        "div",
        { class: "removable" },
        field(
          `Alternate greeting ${index + 1}`,
          textInput(greeting, (next) => set("alternate_greetings", all().with(index, next)), { rows: 3 }),
        ),
        iconButton("remove", `Remove greeting ${index + 1}`, () => remove(index), { kind: "small" }),
      );
    const add = () => change([...all(), ""]);
    const draw = () => refill(list, all().map(row), button("Add a greeting", add, { symbol: "plus" }));
    return draw();
  }

  function draw({ data }) {
    saved = data;
    fill(
      element,
      card(
        "Character card",
        "{{char}} stands for the character, and {{user}} for you.",
        SHEET.map(text),
        h(
          "div",
          { class: "two-up" },
          text(["nickname", "Nickname", undefined, "Takes the name's place as {{char}}."]),
          field("What it calls you", textInput(userName, rename, { placeholder: "User" }), "It is not exported."),
        ),
        disclosure("Prompts", PROMPTS.map(text)),
        disclosure(
          "Credits and tags",
          CREDITS.map(text),
          field(
            "Tags",
            commaList(value("tags"), (tags) => set("tags", tags)),
          ),
        ),
      ),
      card("Greetings", "A new chat opens with one of these.", text(["first_mes", "First message", 3]), alternates()),
      card(
        "Lorebook",
        "The model is given an entry when one of its keys comes up.",
        lorebookFields(value("character_book"), (book) => set("character_book", book)),
      ),
    );
  }

  // The export has the card as it is now, with any change that was made to the role overlay as a whole.
  api(`${personaPath(id)}/export`).then(draw, (error) => fill(element, failure(error)));
  return {
    element,
    saved() {
      [saved, changed, savedUserName] = [{ ...saved, ...changed }, {}, userName];
    },
  };
}
