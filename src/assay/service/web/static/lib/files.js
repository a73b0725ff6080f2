// Reads the user's files, and saves files for them.

import { element } from "./dom.js";

// Unlike file.text(), FileReader follows a byte order mark, so it also reads UTF-16.
const decode = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read: ${reader.error.message}`));
    reader.readAsText(file);
  });

/** Resolves to its text, and to a warning if some of its bytes are lost in that. */
export async function readText(file, mostBytes) {
  // UTF-16 takes up to twice the room of the UTF-8 that is sent.
  const text = file.size > 2 * mostBytes + 2 ? null : await decode(file);
  if (text === null || new Blob([text]).size > mostBytes) {
    throw new Error(`${file.name} is larger than ${mostBytes >> 20} MiB.`);
  }
  if (text.includes("\0"))
    throw new Error(`${file.name} is not text in UTF-8, or in UTF-16 with a byte order mark.`);
  const line = text.split(/\r\n?|\n/).findIndex((each) => each.includes("\ufffd")) + 1;
  const warning = `${file.name} has bytes that are not UTF-8, first on line ${line}. They show as \ufffd.`;
  return { text, warning: line ? warning : "" };
}

export function saveFile(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
