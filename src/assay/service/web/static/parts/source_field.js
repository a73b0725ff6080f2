// An editor for one of a problem's files, which can also be filled from a file.

import { fileButton, Status } from "../lib/controls.js";
import { element, row } from "../lib/dom.js";
import { readText } from "../lib/files.js";
import { Editor } from "./editor.js";

export function sourceField({ title, hint, text, server, signal, onChange = () => {} }) {
  const editor = new Editor({ title, text, signal, onChange });
  const status = new Status();

  async function open(file) {
    const { text, warning } = await readText(file, server.limits.source_bytes);
    editor.text = text;
    if (warning) status.show("doubt", warning);
  }

  const top = row(element("span", {}, title), element("span", { class: "end" }, fileButton(open, status)));
  const parts = [top, editor.element, hint && element("small", {}, hint), status.element];
  return {
    editor,
    element: element("div", { class: "field", role: "group", "aria-label": `${title} field` }, parts),
  };
}
