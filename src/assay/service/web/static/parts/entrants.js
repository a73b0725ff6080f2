// The cells that leaderboards and standings share.

import { to } from "../lib/addresses.js";
import { label, link } from "../lib/dom.js";

export const isOwn = (server, entrant) => server.has_keys && entrant === server.client;

/** A link where the reader may open the submission, which is an entrant's own or any for an administrator. */
export function linkIfReadable(server, { entrant, submission }, content = label(entrant)) {
  return server.role === "admin" || isOwn(server, entrant)
    ? link(to.submission(submission), content)
    : content;
}

export function rankColumn(standings) {
  const sharing = Map.groupBy(standings, ({ rank }) => rank);
  return {
    title: "Rank",
    kind: "rank",
    cell: ({ rank }) => `${rank}${sharing.get(rank).length > 1 ? " (tie)" : ""}`,
  };
}
