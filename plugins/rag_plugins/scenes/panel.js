const SVG = "http://www.w3.org/2000/svg";
const ROOM = { width: 96, height: 34, gapX: 14, gapY: 30 };

const spoken = (name) => name.replaceAll("-", " ");

function svg(tag, attributes, ...children) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** One row for each distance from the start, which the server lists first. */
function layOut(contexts) {
  const byName = new Map(contexts.map((context) => [context.name, context]));
  const seen = new Set([contexts[0].name]);
  const rows = [];
  for (let row = [contexts[0].name]; row.length;) {
    rows.push(row);
    row = row.flatMap((name) => byName.get(name).ways).filter((name) => !seen.has(name) && seen.add(name));
  }
  const [stepX, stepY] = [ROOM.width + ROOM.gapX, ROOM.height + ROOM.gapY];
  const width = Math.max(3, ...rows.map((row) => row.length)) * stepX;
  const places = new Map();
  rows.forEach((row, y) =>
    row.forEach((name, x) =>
      places.set(name, { x: width / 2 + (x - (row.length - 1) / 2) * stepX, y: y * stepY + ROOM.height / 2 + 2 }),
    ),
  );
  return { places, width, height: rows.length * stepY - ROOM.gapY + 4 };
}

function map(contexts, state) {
  const { places, width, height } = layOut(contexts);
  const shut = new Set(contexts.filter((context) => context.shut).map((context) => context.name));
  const edges = contexts.flatMap(({ name, ways }) =>
    ways.map((to) => {
      const [a, b] = [places.get(name), places.get(to)];
      return svg("line", { x1: a.x, y1: a.y, x2: b.x, y2: b.y, class: shut.has(to) || shut.has(name) ? "shut" : "" });
    }),
  );
  const rooms = contexts.map(({ name }) => {
    const { x, y } = places.get(name);
    const seen = state.visited.includes(name) ? "visited" : "unvisited";
    const status = name === state.context ? "here" : shut.has(name) ? "shut" : seen;
    const label = name.length > 13 ? `${spoken(name).slice(0, 12)}…` : spoken(name);
    return svg(
      "g",
      { class: status, transform: `translate(${x} ${y})` },
      svg("title", {}, `${spoken(name)}: ${status}`),
      svg("rect", { x: -ROOM.width / 2, y: -ROOM.height / 2, width: ROOM.width, height: ROOM.height, rx: 7 }),
      svg("text", {}, label),
    );
  });
  const label = `Map. You are in the ${spoken(state.context)}.`;
  const attributes = { class: "scene-map", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label };
  return svg("svg", attributes, ...edges, ...rooms);
}

function editor({ h, api, refresh, confirm, chatWith, definition, status }, scope, hasScene) {
  if (status.key.scope !== "admin") return [];
  const stored = definition?.extensions?.scenes;
  const problem = h("pre", { class: "notice bad scene-problem", role: "alert", hidden: true });
  const source = h("textarea", { rows: 10, class: "mono", spellcheck: "false" }, stored?.source ?? "");
  const change = async (request) => {
    try {
      await api("/plugins/scenes/scene", request);
      await refresh();
    } catch (error) {
      problem.textContent = error.message;
      problem.hidden = false;
      problem.scrollIntoView({ block: "nearest" });
    }
  };
  const save = async () => {
    const address = ["/personas", ...[scope.user_id, scope.persona_id].map(encodeURIComponent)].join("/");
    const now = (await api(address)).definition;
    const changed = JSON.stringify(now.extensions.scenes) !== JSON.stringify(stored);
    const text =
      (changed ? "It was changed elsewhere while you typed. " : "") +
      "Its text is replaced, and if the rules differ, its games start again.";
    if (!now.extensions.scenes || (await confirm({ title: "Replace this scene?", text, action: "Replace" })))
      await change({ method: "PUT", body: { ...scope, source: source.value } });
  };
  const button = (label, kind, onclick) => h("button", { class: `button small ${kind}`, onclick }, label);
  const startTavern = async () => {
    const body = { user_id: scope.user_id, example: "tavern" };
    await chatWith((await api("/plugins/scenes/scene", { method: "PUT", body })).persona_id);
  };
  const text = "Its text is deleted, and its games in progress end.";
  const remove = async () =>
    (await confirm({ title: "Remove this scene?", text, action: "Remove" })) &&
    change({ method: "DELETE", query: scope });
  return [
    !hasScene && h("div", { class: "row centre" }, button("Start the tavern", "primary", startTavern)),
    h(
      "details",
      {},
      h("summary", {}, hasScene ? "Change the scene" : "Write a scene for this persona"),
      h(
        "div",
        { class: "stack" },
        h("label", { class: "field" }, h("span", {}, "Scene in YAML"), source),
        h("div", { class: "row" }, button("Save", "primary", save), hasScene && button("Remove", "danger", remove)),
      ),
    ),
    problem,
  ];
}

function hint({ h, api }, query) {
  const answer = h("p", { class: "quote", role: "status", hidden: true });
  const ask = async ({ currentTarget: button }) => {
    button.disabled = true;
    answer.hidden = false;
    answer.textContent = "Planning…";
    try {
      const plan = await api("/plugins/scenes/plan", { query });
      answer.textContent = plan.hint ?? (plan.solvable ? "Every lock is open." : "No lock can be opened from here.");
    } catch (error) {
      answer.textContent = error.message;
    }
    button.disabled = false;
  };
  return [h("div", { class: "row" }, h("button", { class: "button small", onclick: ask }, "Hint")), answer];
}

/** Under the conversation, so that a player needs no inspector. */
export async function afterReply(element, { h, api, send, user, persona, thread, definition }) {
  if (!definition?.extensions.scenes) return;
  const query = { user_id: user, persona_id: persona, thread_id: thread };
  const { scene, moves, refused } = await api("/plugins/scenes/state", { query });
  if (!scene) return;
  const chip = ({ action }) => h("button", { class: "button small chip", onclick: () => send(action) }, action);
  const open = moves.filter((move) => move.allowed);
  element.append(
    h("p", { class: refused ? "notice warn" : "muted small" }, refused ?? scene.description),
    open.length
      ? h("div", { class: "row scene-moves", role: "group", "aria-label": "What you can do" }, open.map(chip))
      : h("p", { class: "muted small" }, "There is nothing more to do here."),
  );
}

export default async function render(element, context) {
  const { h, api, empty, pairs, send, user, persona, thread } = context;
  const scope = { user_id: user, persona_id: persona };
  const query = { ...scope, thread_id: thread };
  const show = (...nodes) => element.append(...nodes.flat().filter(Boolean));
  const { scene, state, moves, journal } = await api("/plugins/scenes/state", { query });
  if (!scene) {
    show(
      empty("No scene", "The tavern is an example. It starts as a new persona, Oda."),
      editor(context, scope, false),
    );
    return;
  }
  const badges = (names, kind) =>
    names.length
      ? h(
          "span",
          { class: "row" },
          names.map((name) => h("span", { class: `badge ${kind}` }, spoken(name))),
        )
      : h("span", { class: "muted" }, "none");
  const moveButton = ({ action, allowed, obstacle }) =>
    h(
      "div",
      {},
      h("button", { class: "button small", disabled: !allowed, onclick: () => send(action) }, action),
      obstacle && h("p", { class: "muted small" }, obstacle),
    );
  show(
    h(
      "div",
      { class: "spread" },
      h("h3", {}, scene.name || "Scene"),
      state.mood && h("span", { class: "badge" }, spoken(state.mood)),
    ),
    context.status.mode !== "enforce" &&
      h("p", { class: "notice info" }, `In mode ${context.status.mode} the scene does not shape replies.`),
    map(scene.contexts, state),
    scene.description && h("p", { class: "muted small" }, scene.description),
    pairs({
      Inventory: badges(state.inventory, "warn"),
      Concepts: badges(state.concepts, "info"),
      [`Unlocked, ${state.unlocked.length} of ${scene.locks}`]: badges(state.unlocked, "good"),
    }),
    h("h3", {}, "Moves"),
    h("div", { class: "stack tight scene-moves" }, moves.map(moveButton)),
    hint(context, query),
    journal.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, "The story so far"),
        h(
          "ol",
          { start: journal[0].step },
          journal.map((entry) => h("li", {}, entry.action)),
        ),
      ),
    editor(context, scope, true),
  );
}
