// The Markdown that chat models write, built as elements from markdown-it's tokens. No text is ever parsed as HTML.
// An image becomes a link: loading it would tell another host that the reply was read.

import MarkdownIt from "../../vendor/markdown-it.js";
import { h } from "./dom.js";

const parser = new MarkdownIt({ html: false, linkify: true, maxNesting: 20 });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
parser.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);

export const markdown = (text) => build(h("div", { class: "prose", dir: "auto" }), parser.parse(text, {}));

function build(root, tokens) {
  const open = [root];
  for (const token of tokens) {
    const parent = open.at(-1);
    if (token.nesting < 0) open.pop();
    else if (token.nesting > 0) open.push(opened(parent, token));
    else if (token.type === "inline") build(parent, token.children);
    else parent.append(leaf(token));
  }
  return root;
}

const link = (href, ...children) => h("a", { href, target: "_blank", rel: "noopener noreferrer" }, children);

function opened(parent, token) {
  const { tag } = token;
  if (tag === "a") return parent.appendChild(link(token.attrGet("href")));
  if (tag === "table") return parent.appendChild(h("div", { class: "table" })).appendChild(h("table"));
  // The page has the first two levels of headings to itself.
  const level = /^h(\d)$/.exec(tag)?.[1];
  return parent.appendChild(h(level ? `h${Math.min(6, Number(level) + 2)}` : tag, { start: token.attrGet("start") }));
}

function leaf(token) {
  const { type, content } = token;
  if (type === "fence" || type === "code_block") return h("pre", { tabindex: 0 }, h("code", {}, content.replace(/\n$/, "")));
  if (type === "code_inline") return h("code", {}, content);
  if (type === "image") return link(token.attrGet("src"), content || token.attrGet("src"));
  if (type === "hr") return h("hr");
  return type.endsWith("break") ? "\n" : content;
}
