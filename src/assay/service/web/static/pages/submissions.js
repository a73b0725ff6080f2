// The history of submissions, in pages and with filters, all of which are in the address.

import { to, withQuery } from "../lib/addresses.js";
import { needsNoMessage } from "../lib/alerts.js";
import { get } from "../lib/api.js";
import { select } from "../lib/controls.js";
import { card, dim, element, empty, field, fill, heading, link, note, row } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { noteAddress } from "../lib/router.js";
import { spaced } from "../lib/wording.js";
import { submissionTable } from "../parts/submission_table.js";

const PAGE_SIZE = 25;
const STATES = { unfinished: ["queued", "running"], cancelled: ["cancelled"] };
const STATUSES = [
  "accepted",
  "wrong_answer",
  "compile_error",
  "runtime_error",
  "memory_fault",
  "out_of_memory",
  "timeout",
  "rule_violation",
  "unjudgeable",
];

export default async function submissionsPage({ server, query, signal }) {
  const isAdmin = server.role === "admin";
  const [{ problems }, { entrants }] = await Promise.all([
    get("problems", signal),
    isAdmin && get("entrants", signal),
  ]);
  const filters = Object.fromEntries(
    ["problem", "entrant", "outcome"].map((name) => [name, query.get(name) ?? ""]),
  );
  const list = element("div");
  let listing = null;

  async function load(before) {
    listing?.abort();
    listing = new AbortController();
    fill(list, element("p", { class: "loading" }, "Loading…"));
    const options = { server, withProblem: true, withEntrant: isAdmin, onCancelled: () => refresh() };
    const none = Object.values(filters).some(Boolean)
      ? "No submission matches these filters."
      : "There are none yet.";
    const show = ({ submissions, next }) =>
      fill(
        list,
        submissions.length ? submissionTable(submissions, options) : empty(none),
        pager(filters, before, next),
      );
    const refresh = await poll(apiPath(filters, before), AbortSignal.any([signal, listing.signal]), show);
  }

  function filter(title, name, values, wording = String) {
    function onchange({ target }) {
      filters[name] = target.value;
      noteAddress(to.submissions(filters));
      load().catch((error) => needsNoMessage(error) || fill(list, note("bad", error.message)));
    }
    // The address may name what is not on offer, such as a problem that was removed.
    const offered = [...new Set([...values, filters[name]])].filter(Boolean);
    const choices = [["", "all"], ...offered.map((value) => [value, wording(value)])];
    return field(title, select(choices, filters[name], { onchange }));
  }

  await load(query.get("before"));
  const problemNames = problems.map(({ name }) => name);
  const entrantNames = entrants?.map(({ entrant }) => entrant);
  const controls = row(
    filter("Problem", "problem", problemNames),
    isAdmin && filter("Entrant", "entrant", entrantNames),
    filter("Outcome", "outcome", ["unfinished", ...STATUSES, "cancelled"], spaced),
  );
  return [
    heading("Submissions"),
    dim(isAdmin ? "Everyone's, the newest first." : "Yours, the newest first."),
    card(null, element("search", {}, controls), list),
  ];
}

function apiPath({ outcome, ...filters }, before) {
  const states = Object.hasOwn(STATES, outcome) ? STATES[outcome] : [];
  const path = withQuery("submissions", {
    ...filters,
    before,
    limit: PAGE_SIZE,
    status: !states.length && outcome,
  });
  return path + states.map((state) => `&state=${state}`).join("");
}

const pager = (filters, before, next) =>
  (before || next) &&
  element(
    "nav",
    { class: "row pager", "aria-label": "Pages" },
    before && link(to.submissions(filters), "← Newest"),
    next && element("a", { class: "end", href: to.submissions({ ...filters, before: next }) }, "Older →"),
  );
