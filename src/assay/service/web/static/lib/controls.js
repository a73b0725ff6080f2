// Buttons and forms that do one thing at a time, and never fail in silence.

import { clearFailure, needsNoMessage, showFailure } from "./alerts.js";
import { element, fill, note } from "./dom.js";

/** A place for the outcome of an action, next to its control. */
export class Status {
  element = element("div", { class: "status", role: "status" });

  show(tone, ...message) {
    fill(this.element, note(tone, message));
  }

  clear() {
    fill(this.element);
  }

  fail(error) {
    if (!this.element.isConnected || needsNoMessage(error)) return showFailure(error);
    this.show("bad", error.message);
    this.element.scrollIntoView({ block: "nearest" });
  }
}

// Not `disabled`, which would take the focus from the control.
async function whileBusy(control, action, status) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  clearFailure();
  status?.clear();
  try {
    await action();
  } catch (error) {
    if (status) status.fail(error);
    else showFailure(error);
  } finally {
    control.ariaDisabled = null;
  }
}

// An action can be over before the second click of a double click comes.
const isRepeated = (click) => click.detail > 1;

export function button(text, action, { status, ...attributes } = {}) {
  const onclick = (click) => isRepeated(click) || whileBusy(control, action, status);
  const control = element("button", { type: "button", ...attributes, onclick }, text);
  return control;
}

export const submitButton = (text) =>
  element(
    "button",
    { class: "primary", onclick: (click) => isRepeated(click) && click.preventDefault() },
    text,
  );

/** One of the children is a `submitButton`. */
export function form({ action, status, ...attributes }, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    whileBusy(node.querySelector("button.primary"), action, status);
  }
  const node = element("form", { ...attributes, onsubmit }, children);
  return node;
}

export function fileButton(onFile, status) {
  function onchange() {
    const [file] = input.files;
    input.value = ""; // or choosing the same file again would be no change
    if (file) whileBusy(opener, () => onFile(file), status);
  }
  const input = element("input", { type: "file", hidden: true, onchange });
  const opener = button("Open a file", () => input.click());
  return [opener, input];
}

/** `choices` holds pairs of a value and its text. */
export const select = (choices, chosen, attributes = {}) =>
  element(
    "select",
    attributes,
    choices.map(([value, text]) => element("option", { value, selected: value === chosen }, text)),
  );

export function checkbox(text) {
  const input = element("input", { type: "checkbox" });
  return { input, element: element("label", { class: "checkbox" }, input, text) };
}
