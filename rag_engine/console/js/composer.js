// The box in which a message is typed.

import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { form } from "./ui/widgets.js";

/** Send turns into Stop under the pointer, where the second half of a double click or tap would hit it. */
const STOP_AFTER_MS = 500;

export function composer({ onSend, onStop, onType = () => {} }) {
  let busy = false;
  let arming;
  const input = h("textarea", { rows: 1, dir: "auto", "aria-label": "Message", oninput: typed, onkeydown });
  const action = h("button", { type: "submit", class: "button primary square", onclick });
  const element = form({ class: "composer" }, () => (busy ? onStop() : send()), input, action);

  function onclick(event) {
    if (event.detail > 1 || action.ariaDisabled) event.preventDefault();
  }

  function send() {
    return input.value.trim() && onSend(input.value.trim());
  }

  function typed() {
    fit();
    onType(input.value);
  }

  function fit() {
    input.style.height = "";
    if (input.value && input.isConnected) input.style.height = `${input.scrollHeight}px`;
  }

  function onkeydown(event) {
    // Enter also confirms a word in an input method, and is a phone keyboard's only way to start a line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || hasTouchKeyboard()) return;
    event.preventDefault();
    if (!busy) send();
  }

  function update(state) {
    if (busy !== state.busy) {
      clearTimeout(arming);
      action.ariaDisabled = state.busy || null;
      arming = setTimeout(() => (action.ariaDisabled = null), STOP_AFTER_MS);
    }
    busy = state.busy;
    input.placeholder = state.placeholder;
    if (input.value !== state.text) input.value = state.text;
    fit();
    action.ariaLabel = action.title = busy ? "Stop" : "Send";
    fill(action, icon(busy ? "stop" : "send"));
  }

  // On a phone the keyboard would cover what the user came to read.
  const focus = () => hasTouchKeyboard() || input.focus();

  return { element, update, focus };
}

const hasTouchKeyboard = () => matchMedia("(pointer: coarse)").matches;
