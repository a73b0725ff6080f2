// The title and the tabs that the pages of one problem share.

import { to } from "../lib/addresses.js";
import { element, heading } from "../lib/dom.js";

export function problemHeading(name, server, current) {
  const tabs = [
    ["Solve", to.problem(name)],
    ["Leaderboard", to.leaderboard(name)],
    ["History", to.submissions({ problem: name })],
    server.role === "admin" && ["Settings", to.settings(name)],
  ];
  const links = tabs
    .filter(Boolean)
    .map(([text, href]) => element("a", { href, "aria-current": text === current && "page" }, text));
  return heading(name, element("nav", { class: "tabs", "aria-label": "This problem" }, links));
}
