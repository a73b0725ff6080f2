// One problem's leaderboards, which update by themselves.

import { to, withQuery } from "../lib/addresses.js";
import { get } from "../lib/api.js";
import { card, dim, element, empty, fill, link, note, table } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { dateAndTime, interval, speed } from "../lib/wording.js";
import { isOwn, linkIfReadable, rankColumn } from "../parts/entrants.js";
import { intervalsPlot } from "../parts/plots.js";
import { problemHeading } from "../parts/problem_heading.js";

const MOST_PLOTTED = 20;
const EXPLANATIONS = {
  final: "Each entrant's best is judged once more. Those that are accepted count for the standings.",
  earlier:
    "This board is of an earlier version of the problem or of the checks, or an earlier final judging.",
};

export default async function leaderboardPage({ server, parameter: name, query, signal }) {
  const path = `problems/${name}/leaderboard`;
  const final = async () => (await get(path, signal)).editions.find(({ kind }) => kind === "final")?.id;
  const edition = query.get("edition") ?? (await final());
  const content = element("div", { class: "flow" });
  await poll(withQuery(path, { edition }), signal, (leaderboard) =>
    fill(content, describe(name, leaderboard, server)),
  );
  return [problemHeading(name, server, "Leaderboard"), content];
}

function describe(name, { boards, unranked, note: remark, edition, editions }, server) {
  const { kind } = editions.find(({ id }) => id === edition) ?? {};
  const isEmpty = !boards.length && !unranked.length && !remark;
  return [
    editions.length > 1 && editionTabs(name, editions, edition),
    EXPLANATIONS[kind] && note("", EXPLANATIONS[kind]),
    remark && note("", remark),
    boards.map((each) => board(each, server)),
    unranked.length > 0 && unrankedEntries(unranked, server),
    isEmpty &&
      card(
        null,
        empty(
          "This board has no entries yet. ",
          kind === "current" && link(to.problem(name), "Send a kernel."),
        ),
      ),
  ];
}

function editionTabs(name, editions, shown) {
  function title({ kind, created }) {
    if (kind === "current") return "Current";
    return (kind === "final" ? "Final" : "Earlier") + (created ? `, ${dateAndTime(created)}` : "");
  }
  const tab = (each) =>
    element(
      "a",
      { href: to.leaderboard(name, { edition: each.id }), "aria-current": each.id === shown && "page" },
      title(each),
    );
  return element("nav", { class: "tabs", "aria-label": "Boards" }, editions.map(tab));
}

function board({ device, standings }, server) {
  // A phone has no room for the columns that are `wide`, and shows these `narrow` lines in their place.
  const narrow = (text) => element("small", { class: "narrow" }, text);
  const entrant = (each) => [
    linkIfReadable(server, each),
    each.needs_own_kernels === false && narrow("no own kernel"),
  ];
  const columns = [
    rankColumn(standings),
    { title: "Entrant", kind: "main", cell: entrant },
    {
      title: "Speed-up",
      kind: "number strong",
      cell: ({ speedup }) => [speed(speedup), narrow(interval(speedup))],
    },
    { title: "95% interval", kind: "number wide", cell: ({ speedup }) => interval(speedup) },
    {
      title: "Own kernel",
      kind: "wide",
      cell: (each) => ({ true: "yes", false: "none" })[each.needs_own_kernels] ?? "unknown",
    },
    { title: "Sent", kind: "aside wide", cell: (each) => dateAndTime(each.created) },
  ];
  return card(
    `On ${device}`,
    table(columns, standings, { rowKind: ({ entrant }) => isOwn(server, entrant) && "own" }),
    dim("Each entrant's best. Only a wholly higher interval outranks another."),
    intervalsPlot(standings.slice(0, MOST_PLOTTED)),
  );
}

function unrankedEntries(entries, server) {
  const columns = [
    { title: "Entrant", kind: "main", cell: (each) => linkIfReadable(server, each) },
    { title: "Sent", kind: "aside", cell: (each) => dateAndTime(each.created) },
  ];
  return card("Accepted, but not ranked", table(columns, entries));
}
