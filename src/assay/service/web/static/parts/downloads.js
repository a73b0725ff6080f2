// Buttons that save what the API exports. A plain link could not send the key.

import { withQuery } from "../lib/addresses.js";
import { request } from "../lib/api.js";
import { button, select } from "../lib/controls.js";
import { card, dim, field, row } from "../lib/dom.js";
import { saveFile } from "../lib/files.js";

const download = async (path, name) =>
  saveFile(name, await request(path, { read: (answer) => answer.blob() }));

export const standingsButton = () =>
  button("Standings as CSV", () => download("standings.csv", "standings.csv"));

/** For one problem, or for all. */
export function exportCard(problem) {
  const entries = select([
    ["all", "all submissions"],
    ["best", "each entrant's best"],
  ]);
  const save = (format) =>
    download(
      withQuery("export", { format, problem, entries: entries.value }),
      `${problem ?? "assay"}-${entries.value}.${format}`,
    );
  return card(
    "Export",
    dim("Submissions, with their outcomes and sources."),
    row(
      field("Entries", entries),
      row(
        button("CSV", () => save("csv")),
        button("JSON", () => save("json")),
      ),
    ),
  );
}
