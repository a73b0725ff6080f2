// The standings over all problems, which update by themselves.

import { to } from "../lib/addresses.js";
import { badge, card, dim, element, empty, fill, heading, label, link, table } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { speed } from "../lib/wording.js";
import { standingsButton } from "../parts/downloads.js";
import { isOwn, linkIfReadable, rankColumn } from "../parts/entrants.js";

export default async function standingsPage({ server, signal }) {
  const content = element("div");
  await poll("standings", signal, (found) =>
    fill(
      content,
      found.standings.length ? standingsTable(found, server) : empty("Nobody is on a leaderboard yet."),
    ),
  );
  return [
    heading("Standings", standingsButton()),
    dim(
      "A problem gives 100 points for the best speed-up on its board, and a share of that for a lower one. ",
      "Its final board counts once there is one. Entrants tie if the intervals of their sums overlap.",
    ),
    card(null, content),
  ];
}

function standingsTable({ problems, standings }, server) {
  const problemColumn = ({ name, final }) => ({
    title: [link(to.leaderboard(name), label(name)), final && badge("final", "outline")],
    kind: "number",
    cell: ({ entrant, results }) =>
      Object.hasOwn(results, name) ? score(server, entrant, results[name]) : "–",
  });
  const columns = [
    rankColumn(standings),
    { title: "Entrant", kind: "main", cell: ({ entrant }) => label(entrant) },
    { title: "Points", kind: "number strong", cell: ({ points }) => points.toFixed(1) },
    { title: "Solved", kind: "number", cell: ({ solved }) => solved },
    ...problems.map(problemColumn),
  ];
  return table(columns, standings, { rowKind: ({ entrant }) => isOwn(server, entrant) && "own" });
}

const score = (server, entrant, { points, speedup, submission }) => [
  linkIfReadable(server, { entrant, submission }, points.toFixed(1)),
  element("small", {}, speed(speedup)),
];
