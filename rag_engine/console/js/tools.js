// The right of the top bar: the mode, the model, and the user's own settings.

import { session, switchUser } from "./session.js";
import { confirm } from "./ui/dialogs.js";
import { h, refill } from "./ui/dom.js";
import { capital } from "./ui/format.js";
import { badge, button, field } from "./ui/widgets.js";
import { MODES } from "./words.js";

const THEME = "rag-engine.theme";
const THEMES = ["system", "light", "dark"];

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "system";
}

export function drawTools() {
  const { mode, model, experiment } = session.status;
  const name = `Settings for ${session.user}`;
  refill(
    document.getElementById("tools"),
    h("span", { class: "model-name", title: model.name }, model.name.split("/").at(-1)),
    experiment
      ? badge("Experiment", "lamp info", `In ${experiment}, each arm has its own mode.`)
      : badge(MODES[mode].name, `lamp ${MODES[mode].tone}`, MODES[mode].meaning),
    button(h("span", { class: "clipped" }, session.user), openSettings, {
      kind: "quiet small user",
      symbol: "user",
      "aria-label": name,
      "data-key": "settings",
    }),
  );
}

async function openSettings() {
  // Ids stand in paths, where a slash or a name made of dots would mean something else.
  const pattern = "(?=.*[^.\\s])[^\\/]+";
  const user = h("input", {
    value: session.user,
    required: true,
    maxlength: 200,
    pattern,
    title: "Any name without a slash",
  });
  const option = (name) => h("option", { value: name, selected: name === localStorage.getItem(THEME) }, capital(name));
  const theme = h("select", {}, THEMES.map(option));
  const content = [
    !session.status.key.user && field("User id", user, "Each user has their own personas, threads and memory."),
    field("Theme", theme),
  ];
  if (!(await confirm({ title: "Settings", content, action: "Save" }))) return;
  localStorage.setItem(THEME, theme.value);
  applyTheme();
  if (user.value.trim() !== session.user) switchUser(user.value.trim());
}
