// The passages that the model was given for a reply.

import { h } from "../ui/dom.js";
import { disclosure } from "../ui/widgets.js";

function source({ document, heading, page, passage }) {
  const place = [heading, page && `page ${page}`].filter(Boolean).map((part) => ` · ${part}`);
  const text = heading && passage.startsWith(`${heading}\n`) ? passage.slice(heading.length + 1) : passage;
  return h(
    "div",
    { class: "stack tight small" },
    h("p", { dir: "auto" }, h("strong", {}, document), h("span", { class: "muted" }, place)),
    h("div", { class: "quote", dir: "auto", tabindex: 0 }, text),
  );
}

export const sources = (list) => list?.length > 0 && disclosure(`Sources (${list.length})`, list.map(source));
