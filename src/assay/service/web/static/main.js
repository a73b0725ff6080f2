// Finds out who the user is, and starts the site.

import { ROOT, to } from "./lib/addresses.js";
import { needsNoMessage, showFailure } from "./lib/alerts.js";
import { apiEvents, get } from "./lib/api.js";
import { setServerTime } from "./lib/clock.js";
import { button } from "./lib/controls.js";
import { badge, fill, label, link } from "./lib/dom.js";
import { forgetKey, reloadWhenKeyChanges } from "./lib/key.js";
import { startRouter, stopRouter } from "./lib/router.js";
import { signIn } from "./pages/sign_in.js";
import { ROUTES } from "./routes.js";

const [sections, account, about] = ["sections", "account", "server"].map((id) => document.getElementById(id));

function showHeader(server) {
  fill(
    sections,
    link(to.problems(), "Problems"),
    link(to.submissions(), "Submissions"),
    link(to.standings(), "Standings"),
    server.role === "admin" && link(to.organiser(), "Organiser"),
  );
  fill(
    account,
    server.has_keys
      ? [label(server.client), button("Sign out", forgetKey, { class: "plain" })]
      : badge("no keys"),
  );
  const everyone = server.has_keys ? "" : " It has no keys, so everyone who reaches it is an administrator.";
  fill(about, `Assay ${server.version} judges on ${server.devices.join(", ") || "the CPU"}.${everyone}`);
}

function markSection({ section }) {
  for (const each of sections.children) each.ariaCurrent = each.textContent === section ? "page" : null;
}

function askForKey({ detail: refusal }) {
  for (const part of [sections, account, about]) fill(part);
  document.title = "Sign in · Assay";
  stopRouter(signIn(refusal));
}

addEventListener("unhandledrejection", (event) => {
  if (needsNoMessage(event.reason)) event.preventDefault();
  showFailure(event.reason);
});
apiEvents.addEventListener("unauthorized", askForKey, { once: true });
reloadWhenKeyChanges();
document.querySelector(".brand").href = ROOT; // a relative address would move with the page's
document.querySelector("footer a").href = `${ROOT}docs`;

// Links to a problem once had this form.
if (location.pathname === ROOT && /^#\w[\w.+-]*$/.test(location.hash)) {
  history.replaceState(null, "", to.problem(location.hash.slice(1)));
}

get("server").then((server) => {
  setServerTime(server.now);
  showHeader(server);
  return startRouter({ routes: ROUTES, server, onVisit: markSection });
});
