// Draws the page of the present address, and follows links without loading the document again.

import { ROOT } from "./addresses.js";
import { clearFailure, needsNoMessage, showOffline } from "./alerts.js";
import { button } from "./controls.js";
import { card, element, fill, heading, link, note, row } from "./dom.js";

const main = document.querySelector("main");
let site = null;
let visit = new AbortController();

/**
 * Each of the `routes` has an `address` with at most one `{parameter}`, and `load`, which imports a page.
 * A page is a function from `{server, parameter, query, signal}` to a promise of its content.
 */
export function startRouter({ routes, server, onVisit }) {
  site = { routes, server, onVisit };
  history.scrollRestoration = "manual"; // the browser would try before the content is there
  addEventListener("pagehide", rememberScroll);
  addEventListener("popstate", () => draw());
  document.addEventListener("click", followLink);
  return draw({ focus: false });
}

/** Ends all that the present page does, and shows this content from now on. */
export function stopRouter(...content) {
  site = null;
  visit.abort();
  fill(main, content);
}

export function navigate(address) {
  if (address !== location.pathname + location.search) noteAddress(address);
  return draw();
}

/** For a page that shows something else now, and has drawn that itself. */
export function noteAddress(address, { replace = false } = {}) {
  rememberScroll();
  history[replace ? "replaceState" : "pushState"]({}, "", address);
}

/** Has the page that is being drawn open with this part of it in view. */
export function openAt(node) {
  node.dataset.opening = "";
}

function rememberScroll() {
  history.replaceState({ scrollY }, "");
}

function followLink(click) {
  const anchor = click.target.closest("a[href]");
  const isPlain = !(click.ctrlKey || click.metaKey || click.shiftKey || click.altKey);
  if (!(site && anchor && isPlain && anchor.origin === location.origin && match(anchor.pathname))) return;
  click.preventDefault();
  navigate(anchor.pathname + anchor.search);
}

function match(path) {
  for (const route of path.startsWith(ROOT) ? site.routes : []) {
    const found = new RegExp(`^${route.address.replace(/{\w+}/, "([^/]+)")}$`).exec(
      path.slice(ROOT.length - 1),
    );
    if (found) return { route, parameter: found[1] };
  }
}

// The old page goes at once, with its requests. So nothing of it can be used, or arrive, under a new address.
async function draw({ focus = true } = {}) {
  if (!site) return;
  visit.abort();
  const { signal } = (visit = new AbortController());
  const top = history.state?.scrollY;
  const { route, parameter } = match(location.pathname);
  clearFailure();
  showOffline(false);
  fill(main, element("p", { class: "loading" }, "Loading…"));
  site.onVisit(route);
  const context = { server: site.server, parameter, query: new URLSearchParams(location.search), signal };
  const content = await route
    .load()
    .then((page) => page.default(context))
    .catch((error) => needsNoMessage(error) || failurePage(error));
  if (signal.aborted) return;
  fill(main, content);
  const title = main.querySelector("h1");
  document.title = `${title.textContent} · Assay`;
  scrollTo({ top: top ?? 0 });
  const opening = top === undefined && main.querySelector("[data-opening]");
  if (opening && opening.getBoundingClientRect().top > innerHeight / 2) opening.scrollIntoView();
  if (focus) title.focus({ preventScroll: true });
}

function failurePage(error) {
  const title = { 403: "Not allowed", 404: "Not found", 422: "Not found" }[error.status];
  const retry = !title && button("Try again", () => location.reload());
  return [
    heading(title ?? "This page did not load"),
    card(null, note("bad", error.message), row(retry, link(ROOT, "All problems"))),
  ];
}
