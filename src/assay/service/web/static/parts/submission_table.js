// A list of submissions, in which each unfinished one has its own Cancel.

import { to } from "../lib/addresses.js";
import { post } from "../lib/api.js";
import { button } from "../lib/controls.js";
import { badge, label, link, table } from "../lib/dom.js";
import { dateAndTime, spaced, speed } from "../lib/wording.js";

const TONES = { accepted: "good", unjudgeable: "doubt", running: "busy", queued: "", cancelled: "" };

export const isUnfinished = ({ state }) => ["queued", "running"].includes(state);

export function outcome({ state, status }) {
  const word = status ?? state;
  return badge(spaced(word), TONES[word] ?? "bad");
}

export const remarks = ({ final, original, outdated }) => [
  final ? badge("final", "outline") : original && badge("judged again", "outline"),
  outdated && badge("earlier version", "outline"),
];

/** Null if it has ended, or if it is the organiser's re-judging and the user is not the organiser. */
export function cancelButton(submission, server, onCancelled) {
  const { id, name, original } = submission;
  if (!isUnfinished(submission) || (original && server.role !== "admin")) return null;
  const cancel = () => post(`submissions/${id}/cancel`).then(onCancelled);
  return button("Cancel", cancel, { class: "small", "aria-label": `Cancel ${name}`, "data-key": id });
}

const problemLink = ({ problem }) => (problem ? link(to.problem(problem), label(problem)) : "its own");

export function submissionTable(submissions, { server, withProblem, withEntrant, onCancelled }) {
  const result = (each) => (each.speedup ? speed(each.speedup) : cancelButton(each, server, onCancelled));
  const columns = [
    { title: "Submission", kind: "main", cell: (each) => link(to.submission(each.id), label(each.name)) },
    withProblem && { title: "Problem", kind: "aside", cell: problemLink },
    withEntrant && { title: "Entrant", kind: "aside", cell: (each) => label(each.entrant) },
    { title: "Sent", kind: "aside", cell: (each) => dateAndTime(each.created) },
    { title: "Outcome", kind: "outcome", cell: (each) => [outcome(each), remarks(each)] },
    { title: "Speed-up", kind: "number", cell: result },
  ];
  return table(columns, submissions, { kind: "stacked" });
}
