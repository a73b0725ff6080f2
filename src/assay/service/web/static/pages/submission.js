// One submission, with its own problem, entrant, source and verdict.

import { to } from "../lib/addresses.js";
import { find, get, post } from "../lib/api.js";
import { button } from "../lib/controls.js";
import { card, element, facts, folded, heading, label, link, row } from "../lib/dom.js";
import { saveFile } from "../lib/files.js";
import { navigate } from "../lib/router.js";
import { dateAndTime } from "../lib/wording.js";
import { Editor } from "../parts/editor.js";
import { markError, result } from "../parts/result.js";

export default async function submissionPage({ server, parameter: id, signal }) {
  const submission = await get(`submissions/${id}`, signal);
  const [source, problem] = await Promise.all([
    get(`submissions/${id}/source`, signal),
    submission.problem && find(`problems/${submission.problem}`, signal),
  ]);
  const viewer = new Editor({ title: "Source", name: source.file, text: source.text, signal });
  const { element: verdict, ended } = result(submission, {
    server,
    signal,
    goToLine: (ended) => viewer.goTo(ended.error_line),
  });
  ended.then((ended) => markError(viewer, ended));

  const actions = row(
    problem &&
      element("a", { class: "button primary", href: to.problem(problem.name, { edit: id }) }, "Edit again"),
    button("Download", () => saveFile(source.file, source.text)),
    problem && server.role === "admin" && button("Judge again", () => judgeAgain(id, signal)),
  );
  const otherFile = ([name, text]) =>
    folded(name, [
      new Editor({ title: name, name, text, signal }).element,
      button(`Download ${name}`, () => saveFile(name, text)),
    ]);
  const sources = card("Source", viewer.element, Object.entries(source.files).map(otherFile));
  return [
    heading(submission.name, actions),
    origin(submission, problem),
    element("div", { class: "columns" }, element("div", {}, verdict), element("div", {}, sources)),
  ];
}

function origin({ problem: name, entrant, created, original, rejudged }, problem) {
  const problemText = name ? `${name} (no longer listed)` : "its own";
  const later = rejudged.map((id, index) => [
    index > 0 && ", ",
    link(to.submission(id), `verdict ${index + 2}`),
  ]);
  const pairs = [
    ["Problem", problem ? link(to.problem(name), label(name)) : problemText],
    ["Entrant", label(entrant)],
    ["Sent", dateAndTime(created, { zone: true })],
    ["Repeats", original && link(to.submission(original), "the first submission")],
    ["Judged again", later.length > 0 && later],
  ];
  return facts(pairs, "inline");
}

async function judgeAgain(id, signal) {
  const { submissions } = await post(`submissions/${id}/rejudge`);
  if (!signal.aborted) await navigate(to.submission(submissions[0].id));
}
