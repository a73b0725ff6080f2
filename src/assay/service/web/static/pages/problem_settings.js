// What the organiser can do with one problem.

import { to } from "../lib/addresses.js";
import { get, post, put, remove } from "../lib/api.js";
import { button, form, Status, submitButton } from "../lib/controls.js";
import { card, dim, element, facts, fill, link, note, row } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { requireAdmin } from "../lib/roles.js";
import { navigate } from "../lib/router.js";
import { counted, spaced } from "../lib/wording.js";
import { exportCard } from "../parts/downloads.js";
import { problemHeading } from "../parts/problem_heading.js";
import { availability, deadline } from "../parts/rules.js";
import { rulesForm } from "../parts/rules_form.js";
import { sourceField } from "../parts/source_field.js";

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
      element("div", {}, hiddenCard(problem, hidden, server, signal), removalCard(problem, signal)),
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

function hiddenCard(problem, hidden, server, signal) {
  const path = `problems/${problem.name}/hidden`;
  const listed = ({ workloads }) => `The hidden workloads are: ${workloads.join("; ")}.`;
  if (hidden && !hidden.removable) {
    return card(
      "Hidden workloads",
      dim(`They come from the problem's folder, and are changed there. ${listed(hidden)}`),
    );
  }
  const source = sourceField({ title: "Hidden version", text: (hidden ?? problem).text, server, signal });
  const status = new Status();
  const drop = button("Remove them", removeHidden, { status, hidden: !hidden });
  if (hidden) status.show("", listed(hidden));

  async function action() {
    status.show("busy", "Running the reference, to check the workloads…");
    status.show("good", listed(await put(path, { text: source.editor.text })));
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

function removalCard({ name, removable }, signal) {
  if (!removable)
    return card(
      "Remove",
      dim("This problem comes from the server's folders, so it can only be removed there."),
    );
  const status = new Status();
  async function removeProblem() {
    if (!confirm(`Remove ${name}?`)) return;
    await remove(`problems/${name}`);
    if (!signal.aborted) await navigate(to.organiser());
  }
  return card(
    "Remove",
    dim("Submissions to it keep their sources and verdicts."),
    row(button("Remove the problem", removeProblem, { status, class: "danger" })),
    status.element,
  );
}
