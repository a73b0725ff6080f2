// One submission's progress, and then its verdict.

import { button } from "../lib/controls.js";
import { dim, element, fill, folded, row } from "../lib/dom.js";
import { follow } from "../lib/live.js";
import { cancelButton, outcome, remarks } from "./submission_table.js";
import { describeVerdict } from "./verdict.js";

const SHOWN_STAGES = 6;

export const markError = (editor, { error_line: line, verdict }) => line && editor.mark(line, verdict.reason);

/**
 * Returns its `element`, and the promise `ended` of the submission with its verdict.
 * `title` goes beside the outcome. `goToLine` gets the submission when the user asks for its error.
 */
export function result(submission, { server, signal, title, goToLine }) {
  const state = element("span", { role: "status" }, outcome(submission));
  const actions = element("span", { class: "end" }, cancelButton(submission, server));
  const body = element(
    "div",
    { class: "flow" },
    submission.state === "queued" && dim("It waits for its turn."),
  );
  let stages = [];

  function showStages(soFar) {
    if (!stages.length) fill(state, outcome({ state: "running" }));
    stages = soFar;
    fill(body, stageList(stages.slice(-SHOWN_STAGES)));
  }

  function showEnd(ended) {
    fill(state, outcome(ended), remarks(ended));
    fill(
      actions,
      ended.error_line && button(`Go to line ${ended.error_line}`, () => goToLine(ended), { class: "small" }),
    );
    fill(
      body,
      ended.verdict ? describeVerdict(ended.verdict) : dim("It was cancelled before it had a verdict."),
      stages.length > 0 && folded("Stages", stageList(stages)),
    );
    return ended;
  }

  // The answer to a repeated request may be a submission that has ended, without its verdict.
  const isWhole = submission.verdict || submission.state === "cancelled";
  const ended = isWhole
    ? Promise.resolve(showEnd(submission))
    : follow(submission.id, signal, showStages).then(showEnd);
  const attributes = { class: "card result", "aria-label": "Verdict" };
  return { element: element("section", attributes, row(state, title, actions), body), ended };
}

const stageList = (stages) =>
  element(
    "ul",
    { class: "stages" },
    stages.map((stage) => element("li", {}, stage)),
  );
