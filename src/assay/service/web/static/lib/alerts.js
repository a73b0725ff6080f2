// Messages that stay in view, at the bottom of the window.

import { element, fill, note } from "./dom.js";

const failure = document.getElementById("failure");
const offline = document.getElementById("offline");

/** Leaving a page aborts its requests, and a refused key is answered by the page that asks for another. */
export const needsNoMessage = (error) => error.name === "AbortError" || error.status === 401;

export const clearFailure = () => fill(failure);

export function showFailure(error) {
  if (needsNoMessage(error) || failure.textContent.startsWith(error.message)) return;
  const dismiss = element("button", { class: "plain", onclick: clearFailure }, "Dismiss");
  fill(failure, note("bad", error.message, " ", dismiss));
}

export function showOffline(isOffline) {
  if (isOffline === offline.hasChildNodes()) return;
  fill(offline, isOffline && note("doubt", "This page cannot be updated just now. It keeps trying."));
}
