// A persona's rules: what each says, the tools that it guards, and a JSON Schema for their arguments.

import { isAdmin } from "../session.js";
import { confirmDeletion } from "../ui/dialogs.js";
import { h, refill } from "../ui/dom.js";
import { button, field, hint, iconButton } from "../ui/widgets.js";

const EXAMPLE_SCHEMA = '{"properties": {"percent": {"maximum": 10}}}';

/** `draftLimits` resolves to the limits that the character's sheet states and the given rules lack. */
export function rulesField(saved, onChange, draftLimits) {
  const element = h("div", { class: "stack loose" });
  const found = h("span", { class: "muted", role: "status" });
  let rules = saved ?? [];

  function replace(changed) {
    onChange((rules = changed));
    draw();
  }

  async function remove(index) {
    const { text } = rules[index];
    if (!text || (await confirmDeletion("Delete this rule?", text))) replace(rules.toSpliced(index, 1));
  }

  async function addDrafts() {
    const drafted = await draftLimits(rules.filter((rule) => rule.id.trim() && rule.text.trim()));
    found.textContent = drafted.length ? `Drafted ${drafted.length}. Edit, then save.` : "No further limit was found.";
    replace([...rules, ...drafted]);
  }

  function entry(rule, index) {
    const edit = (changes) => onChange((rules = rules.with(index, { ...rules[index], ...changes })));
    const control = (tag, key, value, oninput, attributes) =>
      Object.assign(h(tag, { ...attributes, oninput, disabled: !isAdmin(), "data-key": `${key}-${index}` }), { value });
    const text = (tag, key, attributes) =>
      control(tag, key, rule[key], ({ target }) => edit({ [key]: target.value }), { ...attributes, required: true });
    const editTools = ({ target }) => edit({ tools: target.value.split(/[\s,]+/).filter(Boolean) });

    // Text that is no JSON stays in the draft as it was typed, and the form cannot be saved with it.
    function editSchema({ target }) {
      let schema = target.value;
      try {
        schema = JSON.parse(schema.trim() || "null");
        target.setCustomValidity("");
      } catch (error) {
        target.setCustomValidity(`This is not JSON: ${error.message}`);
      }
      edit({ arguments: schema });
    }
    const schema = typeof rule.arguments === "string" ? rule.arguments : JSON.stringify(rule.arguments ?? undefined);

    return h(
      "div",
      { class: "stack", role: "group", "aria-label": `Rule ${index + 1}` },
      h(
        "div",
        { class: "spread" },
        h("h3", { class: "grow" }, `Rule ${index + 1}`),
        isAdmin() && iconButton("remove", "Delete rule", () => remove(index), { kind: "small" }),
      ),
      h(
        "div",
        { class: "name-fields" },
        field("Rule id", text("input", "id", { maxlength: 255, placeholder: "refund-window" })),
        field("What it says", text("textarea", "text", { rows: 2, maxlength: 2000, dir: "auto" })),
      ),
      h(
        "div",
        { class: "name-fields" },
        field("Guarded tools", control("input", "tools", rule.tools.join(", "), editTools), "Names, with commas."),
        field(
          "Schema for their arguments",
          control("textarea", "arguments", schema ?? "", editSchema, {
            rows: 2,
            class: "mono",
            placeholder: EXAMPLE_SCHEMA,
          }),
          "Optional. Without one, a call gets a blind check.",
        ),
      ),
    );
  }

  function draw() {
    const add = () => replace([...rules, { id: "", text: "", tools: [], arguments: null }]);
    refill(
      element,
      rules.length ? rules.map(entry) : hint("No rules yet."),
      isAdmin() &&
        h(
          "div",
          { class: "row" },
          button("Add a rule", add, { "data-key": "add-rule" }),
          draftLimits && button("Draft limits from the sheet", addDrafts, { "data-key": "draft-limits" }),
          found,
        ),
    );
  }

  draw();
  return element;
}
