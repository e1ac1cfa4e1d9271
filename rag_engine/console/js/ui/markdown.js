// The Markdown that chat models write, built as elements. There is no step at which text is parsed as HTML.
// An image becomes a link: loading it would tell another host that the reply was read.

import { h } from "./dom.js";

const MAX_DEPTH = 8;
const FENCE = /^(\s*)(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,})\s*$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+•]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
// Each span is bounded, so that a marker that never closes costs little.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_~[\]|#<>])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /!?\[(?<name>[^[\]]{1,300})\]\((?<url>(?:https?:\/\/|mailto:)(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})\)/,
    /(?<bare>https?:\/\/[^\s<>"]{0,2000}[^\s<>".,;:!?)*'])/,
    /(?:\*\*(?<strong>[^\s].{0,1000}?)(?<!\s)\*\*(?!\*))/,
    /(?<![\w*])\*(?<em>[^\s*](?:[^*]|\*\*){0,1000}?)(?<!\s)\*(?![\w*])/,
    /(?<!\w)_(?<under>[^\s_][^_]{0,1000}?)(?<!\s)_(?!\w)/,
    /~~(?<del>[^\s~].{0,1000}?)~~/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

export const markdown = (text) => h("div", { class: "prose", dir: "auto" }, blocks(text.split(/\r?\n/), 0));

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return h("p", {}, lines.join("\n"));
  const nodes = [];
  for (let at = 0; at < lines.length;) {
    const [node, next] = lines[at].trim() ? (readerAt(lines, at) ?? paragraph)(lines, at, depth) : [null, at + 1];
    nodes.push(node);
    at = next;
  }
  return nodes;
}

// A reader takes the lines and where its block starts, and returns the element and where the next block starts.
function readerAt(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return code;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [h("hr"), at + 1];
  if (QUOTE.test(line)) return quote;
  if (ITEM.test(line)) return list;
  return line.includes("|") && TABLE_RULE.test(lines[at + 1] ?? "") ? table : null;
}

function skipWhile(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at], at)) at += 1;
  return at;
}

const indentOf = (line) => line.length - line.trimStart().length;
const dedent = (lines, width) => lines.map((line) => line.slice(Math.min(width, indentOf(line))));

function paragraph(lines, at) {
  const end = skipWhile(lines, at + 1, (line, index) => line.trim() && !readerAt(lines, index));
  return [h("p", {}, inline(lines.slice(at, end).join("\n").trim())), end];
}

// A fence that is still open runs to the end, as it does while a reply streams.
function code(lines, at) {
  const [, indent, fence] = FENCE.exec(lines[at]);
  const end = skipWhile(lines, at + 1, (line) => !(line.trim().startsWith(fence) && /^[`~]+$/.test(line.trim())));
  const text = dedent(lines.slice(at + 1, end), indent.length).join("\n");
  return [h("pre", { tabindex: 0 }, h("code", {}, text)), end + 1];
}

function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]);
  return [h(`h${Math.min(6, marks.length + 2)}`, {}, inline(text)), at + 1];
}

function quote(lines, at, depth) {
  const end = skipWhile(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [h("blockquote", {}, blocks(inner, depth + 1)), end];
}

function list(lines, at, depth) {
  const [, indent, start] = ITEM.exec(lines[at]);
  const items = [];
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && !item[2] === !start;) {
    const end = skipWhile(lines, at + 1, (line) => !line.trim() || indentOf(line) > indent.length + 1);
    const inner = [lines[at].slice(item[0].length), ...dedent(lines.slice(at + 1, end), item[0].length)];
    items.push(h("li", {}, blocks(inner, depth + 1)));
    at = end;
  }
  return [h(start ? "ol" : "ul", { start }, items), at];
}

function table(lines, at) {
  const end = skipWhile(lines, at + 2, (line) => line.includes("|"));
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const row = (line, tag) =>
    h(
      "tr",
      {},
      cells(line).map((cell) => h(tag, {}, inline(cell.trim()))),
    );
  const body = lines.slice(at + 2, end).map((line) => row(line, "td"));
  return [
    h("div", { class: "table" }, h("table", {}, h("thead", {}, row(lines[at], "th")), h("tbody", {}, body))),
    end,
  ];
}

function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return text;
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(at, match.index), span(match.groups, depth + 1));
    at = match.index + match[0].length;
  }
  return [...nodes, text.slice(at)];
}

function span({ escaped, code, name, url, bare, strong, em, under, del }, depth) {
  if (escaped) return escaped;
  if (code) return h("code", {}, code);
  if (url || bare) return h("a", { href: url ?? bare, target: "_blank", rel: "noopener noreferrer" }, name ?? bare);
  return h(strong ? "strong" : del ? "del" : "em", {}, inline(strong ?? del ?? em ?? under, depth));
}
