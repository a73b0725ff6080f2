// What the organiser can do with one problem.

import { to } from "../lib/addresses.js";
import { get, patch, post, put, remove } from "../lib/api.js";
import { button, form, Status, submitButton } from "../lib/controls.js";
import { card, dim, element, facts, field, fill, folded, link, note, row } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { requireAdmin } from "../lib/roles.js";
import { navigate } from "../lib/router.js";
import { counted, spaced } from "../lib/wording.js";
import { exportCard } from "../parts/downloads.js";
import { problemHeading } from "../parts/problem_heading.js";
import { availability, deadline, isBroken } from "../parts/rules.js";
import { rulesForm } from "../parts/rules_form.js";
import { sourceField } from "../parts/source_field.js";

const WHAT_GOES =
  "Its deadline, quota and hidden workloads go with it, and its final board no longer counts.";

export default async function problemSettingsPage({ server, parameter: name, signal }) {
  requireAdmin(server);
  const path = `problems/${name}`;
  const problem = await get(path, signal);
  const hidden = problem.has_hidden ? await get(`${path}/hidden`, signal) : null;
  const summary = element("div", { class: "flow" });
  const refresh = await poll(path, signal, (now) => fill(summary, state(now)), 15_000);
  const rules = card("Deadline and quota", rulesForm({ problem, onSaved: refresh }));
  return [
    problemHeading(name, server, "Settings"),
    summary,
    element(
      "div",
      { class: "columns" },
      element("div", {}, rules, judgingCard(name), exportCard(name)),
      element(
        "div",
        {},
        problem.removable && editingCard(problem, server, signal),
        hiddenCard(problem, hidden, server, signal),
        removalCard(problem, signal),
      ),
    ),
  ];
}

function state(problem) {
  const pairs = [
    ["Status", availability(problem)],
    ["Check", spaced(problem.health)],
    ["Deadline", deadline(problem)],
  ];
  return [facts(pairs, "inline"), problem.health_reason && note("doubt", problem.health_reason)];
}

function judgingCard(name) {
  const status = new Status();
  async function queue(route, body) {
    const { submissions } = await post(`problems/${name}/${route}`, body);
    if (!submissions.length) return status.show("", "No entry needs to be judged again.");
    const watch = link(to.submissions({ problem: name }), "Watch the queue.");
    status.show("good", `Queued ${counted(submissions.length, "submission")}. `, watch);
  }
  return card(
    "Judge again",
    dim(
      "After the deadline, the final judging tries each entrant's best with a new seed, ",
      "on the hidden workloads if there are any.",
    ),
    row(button("Judge the final entries", () => queue("final"), { status })),
    dim(
      "After a change of the problem or of Assay's checks, ",
      "earlier entries reach the current board once they are judged again.",
    ),
    row(
      button("Judge the best earlier entries", () => queue("rejudge", { entries: "best" }), { status }),
      button("Judge all earlier entries", () => queue("rejudge", { entries: "all" }), { status }),
    ),
    status.element,
  );
}

function editingCard(problem, server, signal) {
  const statement = element("textarea", { rows: 6 }, problem.statement);
  const text = sourceField({ title: "Problem", text: problem.text, server, signal });
  const starter = sourceField({ title: "Starter", text: problem.starter, server, signal });
  const status = new Status();
  let saved = problem;

  async function action() {
    status.show("busy", "Checking the problem…");
    // A statement that was not touched may be the file's docstring, which it then goes on following.
    saved = await patch(`problems/${problem.name}`, {
      statement: statement.value === saved.statement ? null : statement.value,
      text: text.editor.holds(saved.text) ? null : text.editor.text,
      starter: starter.editor.text,
    });
    statement.value = saved.statement;
    status.show("good", "The problem is saved.");
  }

  const warning = "A change to the problem's text starts a new board, and does not reach its hidden version.";
  return card(
    "Edit",
    form(
      { class: "flow", action, status },
      field("Statement", statement),
      folded(
        "The problem and the starter",
        element("div", { class: "flow" }, dim(warning), text.element, starter.element),
      ),
      row(submitButton("Save the problem")),
      status.element,
    ),
  );
}

function hiddenCard(problem, hidden, server, signal) {
  const path = `problems/${problem.name}/hidden`;
  if (hidden && !hidden.removable) {
    const where = dim("They come from the problem's folder, and are changed there.");
    return card("Hidden workloads", where, note(...hiddenFinding(hidden)));
  }
  if (!hidden && Object.keys(problem.files).length) {
    const advice = "This problem has several files, so put a copy of them into hidden/ in its folder.";
    return card("Hidden workloads", dim(advice));
  }
  const source = sourceField({ title: "Hidden version", text: (hidden ?? problem).text, server, signal });
  const status = new Status();
  const drop = button("Remove them", removeHidden, { status, hidden: !hidden });
  if (hidden) status.show(...hiddenFinding(hidden));

  async function action() {
    status.show("busy", "Running the reference, to check the workloads…");
    status.show(...hiddenFinding(await put(path, { text: source.editor.text })));
    drop.hidden = false;
  }

  async function removeHidden() {
    await remove(path);
    drop.hidden = true;
    status.show("good", "The problem has no hidden workloads now.");
  }

  return card(
    "Hidden workloads",
    dim("A private copy of the problem, with more or other workloads. Only the final judging uses it."),
    form(
      { class: "flow", action, status },
      source.element,
      row(submitButton("Check and save"), drop),
      status.element,
    ),
  );
}

/** A tone and a text. */
function hiddenFinding({ health, health_reason: reason, workloads }) {
  if (isBroken({ health })) return ["bad", `They cannot be judged. ${reason}`];
  if (["checking", "not_checked"].includes(health)) return ["doubt", `They are not checked yet. ${reason}`];
  return ["good", `The hidden workloads are: ${workloads.join("; ")}.`];
}

function removalCard({ name, removable }, signal) {
  if (!removable)
    return card(
      "Remove",
      dim("This problem comes from the server's folders, so it can only be removed there."),
    );
  const status = new Status();
  async function removeProblem() {
    if (!confirm(`Remove ${name}? ${WHAT_GOES}`)) return;
    await remove(`problems/${name}`);
    if (!signal.aborted) await navigate(to.organiser());
  }
  return card(
    "Remove",
    dim(`${WHAT_GOES} Submissions to it keep their sources and verdicts.`),
    row(button("Remove the problem", removeProblem, { status, class: "danger" })),
    status.element,
  );
}
