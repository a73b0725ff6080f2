// The organiser's overview: the problems with their rules, who sent what, and the export.

import { to } from "../lib/addresses.js";
import { card, dim, element, empty, fill, heading, label, link, table } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { requireAdmin } from "../lib/roles.js";
import { dateAndTime, spaced } from "../lib/wording.js";
import { exportCard } from "../parts/downloads.js";
import { availability, deadline, quota } from "../parts/rules.js";
import { rulesForm } from "../parts/rules_form.js";

export default async function organiserPage({ server, signal }) {
  requireAdmin(server);
  const [problemList, entrantList] = [element("div"), element("div")];
  const [refreshProblems] = await Promise.all([
    poll("problems", signal, ({ problems }) => fill(problemList, problemTable(problems))),
    poll("entrants", signal, ({ entrants }) => fill(entrantList, entrantTable(entrants)), 10_000),
  ]);
  const forAll = card(
    "Rules for all problems",
    dim("They replace each problem's own. A problem that is added later starts without any."),
    rulesForm({ onSaved: refreshProblems }),
  );
  return [
    heading("Organiser", element("a", { class: "button primary", href: to.newProblem() }, "Add a problem")),
    card("Problems", problemList),
    element(
      "div",
      { class: "columns" },
      element("div", {}, card("Entrants", entrantList)),
      element("div", {}, forAll, exportCard()),
    ),
  ];
}

function problemTable(problems) {
  const columns = [
    { title: "Problem", kind: "main", cell: ({ name }) => link(to.settings(name), label(name)) },
    { title: "Status", cell: availability },
    { title: "Check", kind: "wide", cell: ({ health }) => spaced(health) },
    { title: "Deadline", kind: "aside", cell: (each) => deadline(each) ?? "no deadline" },
    { title: "Quota", kind: "aside", cell: (each) => quota(each) || "no quota" },
    { title: "Hidden workloads", kind: "wide", cell: (each) => (each.has_hidden ? "yes" : "no") },
  ];
  return problems.length
    ? table(columns, problems, { kind: "stacked" })
    : empty("There are no problems yet.");
}

function entrantTable(entrants) {
  const columns = [
    {
      title: "Entrant",
      kind: "main",
      cell: ({ entrant }) => link(to.submissions({ entrant }), label(entrant)),
    },
    { title: "Sent", kind: "number", cell: ({ submissions }) => submissions },
    { title: "Accepted", kind: "number", cell: ({ accepted }) => accepted },
    { title: "Latest", kind: "aside wide", cell: ({ latest }) => dateAndTime(latest) },
  ];
  return entrants.length ? table(columns, entrants) : empty("Nobody has sent anything yet.");
}
