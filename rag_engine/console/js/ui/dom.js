// Builds elements. Strings always become text nodes, so nothing that a user or a model wrote is parsed as HTML.

const SVG = "http://www.w3.org/2000/svg";

const absent = (value) => value === null || value === undefined || value === false;

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) => build(document.createElementNS(SVG, tag), attributes, children);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => !absent(child)));
  return element;
}

const identity = (control) => control.dataset.key ?? control.ariaLabel ?? control.textContent;

const namesakes = (control, within) =>
  [...within.querySelectorAll(control.tagName)].filter((each) => identity(each) === identity(control));

/** The control that has taken another's place: the one with the same `data-key`, or else the same name. */
export const successorOf = (control, within, place = 0) => namesakes(control, within)[place];

/** Fills an element again. The focus goes to the successor of the control that had it, or else to the element. */
export function refill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  const place = focused && namesakes(focused, element).indexOf(focused);
  fill(element, children);
  if (!focused || focused === document.activeElement) return element;
  const successor = focused.isConnected ? focused : successorOf(focused, element, place);
  if (!successor && !element.hasAttribute("tabindex")) element.tabIndex = -1;
  (successor ?? element).focus({ preventScroll: true });
  return element;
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
