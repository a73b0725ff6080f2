// The front page: all the listed problems.

import { to } from "../lib/addresses.js";
import { card, dim, element, empty, facts, fill, heading, link, row } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { availability, deadline, quota, quotaLeft } from "../parts/rules.js";

const MOST_WITHOUT_SEARCH = 9;

export default async function problemsPage({ server, signal }) {
  const list = element("div", { class: "problems" });
  const search = element("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    oninput: show,
  });
  let problems = [];

  function show() {
    const found = problems.filter((each) => matches(each, search.value));
    const add = server.role === "admin" && link(to.newProblem(), "Add one.");
    const none = problems.length ? empty("No problem matches.") : empty("There are no problems yet. ", add);
    fill(list, found.length ? found.map((each) => tile(each, server)) : card(null, none));
    search.hidden = problems.length <= MOST_WITHOUT_SEARCH && !search.value;
  }

  function update(answer) {
    problems = answer.problems;
    show();
  }

  await poll("problems", signal, update, 15_000);
  return [
    heading("Problems", search),
    dim("Write a kernel that gives the reference's answers in less time."),
    list,
  ];
}

function matches({ name, summary }, query) {
  const text = `${name} ${summary}`.toLowerCase();
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

const tile = (problem, server) =>
  element(
    "article",
    { class: "card" },
    row(
      element("h2", {}, link(to.problem(problem.name), problem.name)),
      element("span", { class: "end" }, availability(problem)),
    ),
    element("p", { class: "summary" }, problem.summary),
    facts([
      ["Deadline", deadline(problem)],
      ["Quota", server.has_keys ? quotaLeft(problem) : quota(problem)],
    ]),
    row(
      element("small", {}, `${problem.format} format`),
      element(
        "a",
        { class: "end", href: to.leaderboard(problem.name), "aria-label": `Leaderboard of ${problem.name}` },
        "Leaderboard",
      ),
    ),
  );
