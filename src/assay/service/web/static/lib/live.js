// Keeps what a page shows up to date, until the page is left.

import { showFailure, showOffline } from "./alerts.js";
import { delay, isTransient, request } from "./api.js";

const RECONNECT_MS = 1000;

const nextVisibilityChange = (signal) =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));

/**
 * Calls `show` with the resource now, and again whenever it has changed. `path` may be a function.
 * Resolves after the first call, to a function that looks again at once.
 */
export async function poll(path, signal, show, everyMs = 3000) {
  let last = {};
  let underWay = null;

  async function load() {
    underWay?.abort(); // its answer could arrive after this one's, and be older
    const mine = (underWay = new AbortController());
    try {
      const now = await request(typeof path === "function" ? path() : path, {
        signal: AbortSignal.any([signal, mine.signal]),
        headers: last.tag && { "If-None-Match": last.tag },
        read: async (answer) =>
          answer.status === 304 ? last : { tag: answer.headers.get("ETag"), text: await answer.text() },
      });
      if (now.text !== last.text) show(JSON.parse(now.text));
      last = now;
    } finally {
      if (underWay === mine) underWay = null;
    }
  }

  const refresh = () =>
    load().then(
      () => showOffline(false),
      (error) => (isTransient(error) ? showOffline(true) : showFailure(error)),
    );
  const tick = () => document.hidden || underWay || refresh();

  await load();
  const timer = setInterval(tick, everyMs);
  document.addEventListener("visibilitychange", tick, { signal });
  signal.addEventListener("abort", () => clearInterval(timer));
  return refresh;
}

/** Calls `onStages` with all the stages so far, and resolves to the submission once it has ended. */
export async function follow(id, signal, onStages) {
  for (;;) {
    // A browser opens only six connections to a server, so hidden tabs must not hold any.
    if (document.hidden) await nextVisibilityChange(signal);
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      const read = (answer) => untilEnd(answer, onStages);
      const ended = await request(`submissions/${id}/events`, {
        signal: AbortSignal.any([signal, hidden.signal]),
        read,
      });
      if (ended) return ended;
    } catch (error) {
      if (signal.aborted || !(hidden.signal.aborted || isTransient(error))) throw error;
      if (isTransient(error)) showOffline(true);
    } finally {
      hidden.abort();
    }
    await delay(RECONNECT_MS);
  }
}

async function untilEnd(answer, onStages) {
  showOffline(false);
  const stages = [];
  for await (const [kind, data] of events(answer)) {
    if (kind === "end") return data;
    stages.push(data.text);
    onStages(stages);
  }
}

// EventSource cannot send a key.
async function* events(answer) {
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const parts = (unread + chunk.value).split("\n\n");
    unread = parts.pop();
    for (const part of parts) {
      const found = /^event: (\w+)\ndata: (.*)$/s.exec(part);
      if (found) yield [found[1], JSON.parse(found[2])];
    }
  }
}
