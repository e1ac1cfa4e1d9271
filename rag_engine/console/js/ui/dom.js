// Builds elements. Strings always become text nodes, so nothing that a user or a model wrote is parsed as HTML.

const SVG = "http://www.w3.org/2000/svg";

const absent = (value) => value === null || value === undefined || value === false;

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) => build(document.createElementNS(SVG, tag), attributes, children);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => !absent(child)));
  return element;
}

/** Fills an element again. If a control with a `data-key` had the focus, its successor gets it. */
export function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (absent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") setStyle(element, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

// The content security policy forbids the style attribute, and allows the style object.
function setStyle(element, style) {
  for (const [property, value] of Object.entries(style)) {
    if (property.startsWith("--")) element.style.setProperty(property, value);
    else element.style[property] = value;
  }
}
